package source

import (
	"archive/tar"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestInputs(t *testing.T) {
	for _, c := range []struct {
		dockerfile, images string
		unknown            bool
	}{
		{"FROM scratch\nADD a.tar /$DIR\nRUN curl https://r.example", "", false},
		{"from --platform=$BUILDPLATFORM a:1 as Build\nFROM build\nCOPY --from=BUILD . .\nCOPY --from=0 . .", "a:1", false},
		{"FROM a AS a\nCOPY --from=later . .\nFROM b AS later", "a b", false},
		{"FROM a\nCOPY --link --from=b:2 . .\nRUN --mount=type=bind,From=c,target=/c true", "a b:2 c", false},
		{"ARG GIVEN=no V=\"1\"\nARG I=$GIVEN:${V}\nFROM $I\nARG V=2\nFROM b:$V${UNSET:-x}", "b:1x yes:1", false},
		{"FROM a${GIVEN}", "a", false},
		{"ARG TARGETARCH\nFROM \\\n a:$TARGETARCH", "a:amd64 a:arm64", false},
		{"FROM a\nRUN <<END\nFROM b\nEND", "a", false},
		{"FROM a\nADD https://r.example/a /", "a", true},
		{"FROM a\nadd [\"b\", \"git@r.example:a.git\", \"/\"]", "a", true},
		{"FROM a\nADD $URL /", "a", true},
		{"ARG A=a\n" + strings.Repeat("ARG A=$A$A\n", 60) + "FROM $A", "", true},
		{"", "", true},
	} {
		archive := must.Value(read(t, with(regular("context/Dockerfile", c.dockerfile), regular(configFile, `{"buildArgs":{"GIVEN":"yes"}}`))))
		if got := archive.Inputs([]string{"linux/amd64", "linux/arm64"}); strings.Join(got.Images, " ") != c.images || got.Unknown != c.unknown {
			t.Errorf("%.80q: got %+v", c.dockerfile, got)
		}
	}
}

func digestOf(t *testing.T, entries ...entry) string {
	return must.Value(must.Value(read(t, with(entries...))).Digest(t.Context()))
}

func TestIgnoredFilesChangeNoDigest(t *testing.T) {
	ignore := regular("context/.dockerignore", "# all but the source\n*\n!src\n**/*.log\n")
	base := []entry{ignore, regular("context/src/a", "")}
	original := digestOf(t, base...)
	for name, counts := range map[string]bool{
		".git/index": false, "src/b.log": false, "src/b": true, "Dockerfile": true, ".dockerignore": true, "Dockerfile.dockerignore": true,
	} {
		if changed := digestOf(t, append(base, regular("context/"+name, ignore.content+"\n"))...) != original; changed != counts {
			t.Errorf("%s changed the digest: %v", name, changed)
		}
	}
	linked := func(content string) string {
		return digestOf(t, ignore, link("Dockerfile", "real"), regular("context/real", content))
	}
	if linked("FROM a") == linked("FROM b") {
		t.Error("a Dockerfile behind a link does not count")
	}
}

func TestUmaskChangesNoDigest(t *testing.T) {
	checkout := func(umask int64) string {
		folder, plain, runnable := special(tar.TypeDir, "context/a", ""), regular("context/a/plain", ""), regular("context/a/run", "")
		folder.Mode, plain.Mode, runnable.Mode = 0o777&^umask, 0o666&^umask, 0o777&^umask
		return digestOf(t, folder, plain, runnable)
	}
	if usual := checkout(0o022); checkout(0o002) != usual || checkout(0o077) != usual {
		t.Error("it does")
	}
}
