package layout

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTextFitsWithEveryWordWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(50, 120).Draw(t, "width")
		word := rapid.StringMatching(`[a-zé/:]{1,20}`)
		var rows [][]string
		var words []string
		for range rapid.IntRange(1, 4).Draw(t, "rows") {
			cells := rapid.SliceOfN(word, 2, 30).Draw(t, "cells")
			rows, words = append(rows, []string{cells[0], cells[1], strings.Join(cells[2:], " ")}), append(words, cells...)
		}
		for _, text := range []string{Table(rows, width), Wrap("  "+strings.Join(words, " "), width)} {
			tooLong := slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool { return length(line) > width })
			if tooLong || !slices.Equal(strings.Fields(text), words) {
				t.Fatalf("got\n%s", text)
			}
		}
	})
}

func TestWhereLongCellsGo(t *testing.T) {
	for want, rows := range map[string][][]string{
		"Image:  registry.example/a-team/\n        resize:1\n":                    {{"Image:", "registry.example/a-team/resize:1"}},
		"a-long-function-name  ok\nb\n  no node has 2 GiB free\n":                 {{"a-long-function-name", "ok"}, {"b", "no node has 2 GiB free"}},
		"Body:  " + strings.Repeat("x", 29) + "\n       x\n":                      {{"Body:", strings.Repeat("x", 30)}},
		"State:  the registry denied access\n        to the image\nNext:   now\n": {{"State:", "the registry denied access to the image"}, {"Next:", "now"}},
	} {
		if got := Table(rows, 36); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}
