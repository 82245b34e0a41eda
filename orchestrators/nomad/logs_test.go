package nomad

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

var noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

// rotatedText is stdout and stderr, cut into files of one size.
type rotatedText struct {
	streams   [2]string
	fileSize  int
	bytesRead int
}

func (r *rotatedText) list(context.Context) (files [2][]logFile, _ error) {
	for i, text := range r.streams {
		for start := 0; start < len(text); start += r.fileSize {
			size := int64(min(r.fileSize, len(text)-start))
			files[i] = append(files[i], logFile{strconv.Itoa(i) + strconv.Itoa(start), start / r.fileSize, size, noon.Add(time.Hour)})
		}
	}
	return files, nil
}

func (r *rotatedText) read(_ context.Context, name string, offset, length int64) ([]byte, error) {
	start, err := strconv.Atoi(name[1:])
	r.bytesRead += int(length)
	return []byte(r.streams[name[0]-'0'][start:][offset:][:length]), err
}

func into(texts *[]string) func(orchestrators.LogLine) error {
	return func(line orchestrators.LogLine) error {
		*texts = append(*texts, line.Text)
		return nil
	}
}

func past(t rapid.TB, store logStore, tail int) (texts []string) {
	if err := newLogReader(store, noon, time.Time{}).readPast(context.Background(), tail, true, into(&texts)); err != nil {
		t.Fatal(err)
	}
	return texts
}

var anyOutput = rapid.StringOf(rapid.RuneFrom([]rune("ab\n\n\r")))

func TestTailIsTheEndOfTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		store := &rotatedText{
			streams:  [2]string{anyOutput.Draw(t, "stdout"), anyOutput.Draw(t, "stderr")},
			fileSize: rapid.IntRange(1, 20).Draw(t, "file size"),
		}
		tail := rapid.IntRange(1, 10).Draw(t, "tail")
		all := past(t, store, 0)
		if got, want := past(t, store, tail), all[max(0, len(all)-tail):]; !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestFollowingLosesAndRepeatsNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		store := &rotatedText{streams: [2]string{anyOutput.Draw(t, "first")}, fileSize: rapid.IntRange(1, 20).Draw(t, "file size")}
		reader := newLogReader(store, noon, time.Time{})
		var got []string
		err := reader.readPast(t.Context(), 0, false, into(&got))
		writes := rapid.SliceOfN(anyOutput, 1, 5).Draw(t, "writes")
		for i := 0; i < len(writes) && err == nil; i++ {
			store.streams[0] += writes[i]
			_, err = reader.readNew(t.Context(), i == len(writes)-1, into(&got))
		}
		if want := past(t, store, 0); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}

func TestTailReadsLittle(t *testing.T) {
	for name, unit := range map[string]string{"short lines": "abc\n", "one line": "abcd"} {
		store := &rotatedText{streams: [2]string{strings.Repeat(unit, 5<<20)}, fileSize: 8 << 20}
		if got := past(t, store, 2); len(got) != 2 || store.bytesRead > 2<<20 {
			t.Errorf("%s: got %d lines from %d bytes", name, len(got), store.bytesRead)
		}
	}
}

func TestStreamsAreMergedByStamp(t *testing.T) {
	lines := []string{"2026/03/04 12:00:01 a", "2026/03/04 12:00:02 b", "2026/03/04 12:00:03 c", "plain"}
	store := &rotatedText{streams: [2]string{lines[1] + "\n" + lines[3], lines[0] + "\n" + lines[2] + "\n"}, fileSize: 100}
	if got := past(t, store, 0); !slices.Equal(got, lines) {
		t.Fatalf("got %q", got)
	}
}

func TestSinceDropsOnlyWhatIsKnownToBeOlder(t *testing.T) {
	latest, since := noon.Add(time.Minute), noon.Add(10500*time.Millisecond)
	for text, want := range map[string]struct {
		at   time.Time
		keep bool
	}{
		"2026/03/04 12:00:09 older":             {noon.Add(9 * time.Second), false},
		"2026/03/04 12:00:10 the same second":   {noon.Add(10 * time.Second), true},
		"2026/03/04 07:00:20 a western zone":    {latest, true},
		"2026/03/04 13:00:20 an eastern zone":   {latest, true},
		"2026/13/04 12:00:01 not a date at all": {latest, true},
		"":                                      {latest, true},
	} {
		if at, keep := lineTime(text, noon, latest, since); !at.Equal(want.at) || keep != want.keep {
			t.Errorf("%q: got %v, %v", text, at, keep)
		}
	}
	if _, keep := lineTime("plain", noon, noon.Add(time.Second), since); keep {
		t.Error("kept a line of a file last written before since")
	}
}
