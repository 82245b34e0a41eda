package source

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tonistiigi/fsutil"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

type entry struct {
	tar.Header
	content string
}

func regular(name, content string) entry {
	return entry{tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

func special(kind byte, name, target string) entry {
	return entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o755}}
}

func link(name, target string) entry { return special(tar.TypeSymlink, "context/"+name, target) }

var least = []entry{regular("context/Dockerfile", "FROM scratch"), regular(configFile, `{"image":"a"}`)}

func pack(entries ...entry) []byte {
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	for _, e := range entries {
		if err := files.WriteHeader(&e.Header); err != nil {
			panic(err)
		}
		must.Value(io.WriteString(files, e.content))
	}
	_ = files.Close()
	return archive.Bytes()
}

func read(t *testing.T, data []byte) (*Archive, error) {
	return Read(t.Context(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), func(int) error { return nil })
}

func with(entries ...entry) []byte { return pack(append(slices.Clone(least), entries...)...) }

func TestBadArchiveIsRefusedWithItsCause(t *testing.T) {
	var deep []entry
	for i := range MaxFiles/500 + 1 {
		deep = append(deep, regular(fmt.Sprint("context/", i, strings.Repeat("/a", 500)), ""))
	}
	for name, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"dots":                     {with(regular("context/../../x", "")), "leaves the context"},
		"absolute":                 {with(regular("/x", "")), "leaves the context"},
		"absolute link":            {with(link("l", "/x")), "leaves the context"},
		"link upward":              {with(link("a/l", "../../x")), "leaves the context"},
		"link that reads as inner": {with(link("a/up", ".."), link("l", "a/up/../x")), "leaves the context"},
		"link through nothing":     {with(link("l", "none/../../x")), "leaves the context"},
		"loop":                     {with(link("a", "b"), link("b", "a")), "loop"},
		"file under a link":        {with(link("l", "."), regular("context/l/x", "")), "under a file or a link"},
		"link over a folder":       {with(regular("context/l/x", ""), link("l", ".")), "both a folder and a file"},
		"hard link out":            {with(special(tar.TypeLink, "context/l", configFile)), "hard link"},
		"pipe":                     {with(special(tar.TypeFifo, "context/p", "")), "not a file"},
		"long path":                {with(regular("context/"+strings.Repeat("a", maxPath), "")), "more than 1024 bytes"},
		"many folders":             {with(deep...), "more than 100000 files"},
		"large config":             {with(regular(configFile, strings.Repeat(" ", maxSideFile+1))), "larger than"},
		"wrong config":             {with(regular(configFile, `{"platforms":"linux/amd64"}`)), "platforms"},
		"no config":                {pack(least[0]), "no " + configFile},
		"no Dockerfile":            {pack(least[1]), "no context/Dockerfile"},
		"cut":                      {with()[:515], "cut short"},
		"no tar":                   {bytes.Repeat([]byte("gzip"), 200), "uncompressed tar"},
	} {
		if _, err := read(t, c.archive); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

// listing is what BuildKit would be sent.
func listing(t *testing.T, files fsutil.FS, filter *fsutil.FilterOpt) (lines []string) {
	must.OK(t, must.Value(fsutil.NewFilterFS(files, filter)).Walk(t.Context(), "/", func(name string, entry fs.DirEntry, err error) error {
		var content []byte
		if must.OK(t, err); entry.Type().IsRegular() {
			file := must.Value(files.Open(name))
			defer file.Close()
			content = must.Value(io.ReadAll(file))
		}
		lines = append(lines, fmt.Sprintf("%s %s %s", name, entry.Type().Type(), content))
		return nil
	}))
	return lines
}

func TestHandMadeArchive(t *testing.T) {
	archive, err := read(t, pack(
		regular("./"+configFile, `{"image":"a"}`), regular("./README", "outside"), regular("./context/a/old", "1"), regular("./context/a/old", "22"),
		special(tar.TypeDir, "./context/a/", ""), special(tar.TypeLink, "./context/hard", "./context/a/old"), link("a/soft", "../hard"), least[0],
	))
	must.OK(t, err)
	want := []string{"Dockerfile ---------- FROM scratch", "a d--------- ", "a/old ---------- 22", "a/soft L--------- ", "hard ---------- 22"}
	if got := listing(t, archive.Context, &fsutil.FilterOpt{}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestContextReadsAsTheSameFilesOnDisk(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		paths := rapid.StringMatching(`((a|a-b|a\.b|b)/){0,3}(f|g|a-f)`)
		dir, entries := t.TempDir(), slices.Clone(least)
		for _, name := range append(rapid.SliceOfN(paths, 0, 8).Draw(r, "files"), "Dockerfile") {
			path := filepath.Join(dir, name)
			must.OK(r, os.MkdirAll(filepath.Dir(path), 0o755))
			must.OK(r, os.WriteFile(path, []byte(name), 0o644))
			entries = append(entries, regular("context/"+name, name))
		}
		must.OK(r, os.Symlink("a", filepath.Join(dir, "l")))
		patterns := rapid.SliceOfN(rapid.StringMatching(`((a|b|l|\*)/){0,2}(a|b|f|\*)`), 0, 2)
		filter := &fsutil.FilterOpt{FollowPaths: patterns.Draw(r, "copied"), ExcludePatterns: patterns.Draw(r, "ignored")}
		got := listing(t, must.Value(read(t, pack(append(entries, link("l", "a"))...))).Context, filter)
		if want := listing(t, must.Value(fsutil.NewFS(dir)), filter); !slices.Equal(got, want) {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestDigestFollowsOnlyWhatIsBuilt(t *testing.T) {
	digest := func(archive []byte) string {
		return must.Value(must.Value(read(t, archive)).Digest(t.Context()))
	}
	handler := regular("context/handler", "one")
	original := digest(with(handler))

	moved := handler
	moved.Name, moved.ModTime, moved.Uid = "./context/handler", time.Unix(1e9, 0), 1000
	if digest(pack(moved, regular(configFile, `{"image":"b"}`), regular(secretsFile, "sealed"), least[0])) != original {
		t.Error("another checkout of the same source has another digest")
	}

	runnable := handler
	runnable.Mode = 0o755
	digests := []string{
		original, digest(with(runnable)), digest(with(regular("context/handler", "two"))),
		digest(with(regular("context/other", "one"))), digest(with(link("handler", "one"))), digest(with(link("handler", "two"))),
		digest(with(handler, special(tar.TypeDir, "context/empty", ""))),
	}
	if len(slices.Compact(slices.Sorted(slices.Values(digests)))) != len(digests) {
		t.Errorf("two sources share a digest: %q", digests)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(with(link("a/l", "../Dockerfile"), special(tar.TypeLink, "context/h", "context/a/l")))
	f.Fuzz(func(t *testing.T, data []byte) {
		archive, err := read(t, data)
		if err != nil {
			return
		}
		must.OK(t, archive.Context.Walk(t.Context(), "/", func(name string, _ fs.DirEntry, _ error) error {
			if !filepath.IsLocal(name) {
				t.Errorf("%q leaves the context", name)
			}
			return nil
		}))
	})
}
