package lines

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func split(text string, chunk int) []string {
	var got []string
	s := NewSplitter(func(line string) error { got = append(got, line); return nil })
	for part := range slices.Chunk([]byte(text), chunk) {
		_, _ = s.Write(part)
	}
	_ = s.Flush()
	return got
}

func TestSplit(t *testing.T) {
	full := strings.Repeat("x", limit)
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"nothing":            {"", nil},
		"empty lines":        {"\n\r\n", []string{"", ""}},
		"unterminated":       {"a\r\nb\rc\nd", []string{"a", "b\rc", "d"}},
		"binary":             {"\x00\xff\n", []string{"\x00\xff"}},
		"exactly the limit":  {full + "\r\n", []string{full}},
		"one more":           {full + "y\n", []string{full, "y"}},
		"a character astray": {full[1:] + "é\n", []string{full[1:], "é"}},
	} {
		for _, chunk := range []int{1, 7, 4 * limit} {
			if got := split(c.text, chunk); !slices.Equal(got, c.want) {
				t.Errorf("%s in writes of %d: got %.20q, want %.20q", name, chunk, got, c.want)
			}
		}
	}
}

func TestLongLinesLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.StringOfN(rapid.RuneFrom([]rune("aé世🙂")), 1, 5, -1).Draw(t, "unit")
		text := strings.Repeat(unit, rapid.IntRange(1, 3*limit/len(unit)).Draw(t, "repeats"))
		pieces := split(text+"\n", rapid.IntRange(100, 4*limit).Draw(t, "chunk"))
		if strings.Join(pieces, "") != text {
			t.Fatal("the pieces are not the line")
		}
		for _, piece := range pieces {
			if piece == "" || len(piece) > limit || !utf8.ValidString(piece) {
				t.Fatalf("bad piece of %d bytes", len(piece))
			}
		}
	})
}

func TestWriteStopsAtEmitsError(t *testing.T) {
	stop, calls := errors.New("stop"), 0
	_, err := NewSplitter(func(string) error { calls++; return stop }).Write([]byte("a\nb\n"))
	if !errors.Is(err, stop) || calls != 1 {
		t.Fatalf("got %v after %d calls", err, calls)
	}
}
