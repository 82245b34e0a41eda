package buildkit

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/moby/buildkit/client"
	"github.com/opencontainers/go-digest"
	"pgregory.net/rapid"
)

func output(step digest.Digest, text string) *client.SolveStatus {
	return &client.SolveStatus{Logs: []*client.VertexLog{{Vertex: step, Data: []byte(text)}}}
}

func TestSecretIsHiddenHoweverItsOutputIsCut(t *testing.T) {
	secrets := map[string][]byte{"token": []byte("s3cr3t\n"), "key": []byte("{\n  first-line\n  second-line\n}\n"), "empty": nil}
	printed := map[string]string{
		"s3cr3t": mask, "{\n  first-line\n  second-line\n}": mask, "second-line": mask, "s3cr": "s3cr", "{ ": "{ ", "\n": "", "é": "é",
		strings.Repeat("x", MaxLine-20): strings.Repeat("x", MaxLine-20),
	}
	var parts []string
	for part := range printed {
		parts = append(parts, part)
	}
	slices.Sort(parts)
	rapid.Check(t, func(t *rapid.T) {
		var text, want, got string
		for _, part := range rapid.SliceOfN(rapid.SampledFrom(parts), 0, 8).Draw(t, "parts") {
			text, want = text+part, want+printed[part]
		}
		p := newProgress(secrets, func(line string) {
			if len(line) > MaxLine || !utf8.ValidString(line) {
				t.Fatalf("a line of %d bytes is too long, or cut inside a letter", len(line))
			}
			if line, ours := strings.CutPrefix(line, "#1 "); ours {
				got += line
			}
		})
		for text != "" {
			size := rapid.IntRange(1, len(text)).Draw(t, "size")
			p.take(output("one", text[:size]))
			p.take(output("other", "between\n"))
			text = text[size:]
		}
		if p.flush(); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestFailureEndsWithItsStepsLastOutput(t *testing.T) {
	p, now := newProgress(map[string][]byte{"token": []byte("s3cr3t")}, func(string) {}), time.Now()
	p.take(output("failing", strings.Repeat("noise\n", 100)+"main.go:3: s3cr3t is undefined"))
	p.take(output("other", "unrelated\n"))
	p.take(&client.SolveStatus{Vertexes: []*client.Vertex{
		{Digest: "failing", Started: &now, Completed: &now, Error: "exit code: 1"},
		{Digest: "other", Started: &now, Completed: &now, Error: "process: context canceled"},
	}})
	got := p.explain("s3cr3t " + strings.Repeat("long ", MaxLine) + "exit code: 1")
	if len(got) > MaxLine || !strings.HasPrefix(got, mask) || !strings.HasSuffix(got, "exit code: 1"+strings.Repeat("\n  noise", tailLines-1)+"\n  main.go:3: *** is undefined") {
		t.Errorf("got %q", got)
	}
}
