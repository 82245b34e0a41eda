// Package layout fits the commands' text to a width. It cuts nothing off, and breaks lines between words.
package layout

import (
	"os"
	"strings"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"
)

const (
	// standardWidth is for tables that go to a file or a pipe.
	standardWidth = 80
	// leastRoom is the narrowest that a column is wrapped to.
	leastRoom = 24
	gap       = "  "
)

// Width returns that of the terminal behind file, and whether there is one.
func Width(file *os.File) (width int, terminal bool) {
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width >= leastRoom {
		return width, true
	}
	return standardWidth, false
}

// For wraps text that goes to a terminal. Elsewhere a sentence stays on one line, to be searched.
func For(file *os.File, text string) string {
	if width, terminal := Width(file); terminal {
		return Wrap(text, width)
	}
	return text
}

// Wrap breaks each line that is too long, and indents the rest of it.
func Wrap(text string, width int) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if length(line) > width {
			words := strings.TrimLeft(line, " ")
			indent := line[:len(line)-len(words)]
			lines[i] = indent + strings.Join(split(words, width-len(indent+gap)), "\n"+indent+gap)
		}
	}
	return strings.Join(lines, "\n")
}

// Table aligns rows, which have the same number of cells, and wraps the last
// column. Where that column is very narrow, a cell that overflows it goes below its row.
func Table(rows [][]string, width int) string {
	if len(rows) == 0 {
		return ""
	}
	last := len(rows[0]) - 1
	leads := make([]string, len(rows))
	for column := range last {
		widest := 0
		for _, row := range rows {
			widest = max(widest, length(row[column]))
		}
		for i, row := range rows {
			leads[i] += row[column] + strings.Repeat(" ", widest-length(row[column])) + gap
		}
	}
	var b strings.Builder
	line := func(text string) { b.WriteString(strings.TrimRight(text, " ") + "\n") }
	for i, row := range rows {
		lead, room := leads[i], width-length(leads[i])
		if room < leastRoom && length(row[last]) > max(room, 0) {
			if strings.TrimSpace(lead) != "" {
				line(lead)
			}
			lead, room = gap, width-len(gap)
		}
		for _, part := range split(row[last], room) {
			line(lead + part)
			lead = strings.Repeat(" ", length(lead))
		}
	}
	return b.String()
}

// split returns text as lines of at most room. It breaks only a word that is longer than that.
func split(text string, room int) (lines []string) {
	for line := range strings.SplitSeq(wordwrap.WrapString(text, uint(max(room, 1))), "\n") {
		rest := []rune(strings.TrimRight(line, " "))
		for len(rest) > max(room, 1) {
			end := breakIn(rest[:max(room, 1)])
			lines, rest = append(lines, string(rest[:end])), rest[end:]
		}
		lines = append(lines, string(rest))
	}
	return lines
}

// breakIn returns where to break a long word: after its last slash or the like, as a URL or an image has.
func breakIn(word []rune) int {
	for end := len(word); end > 0; end-- {
		if strings.ContainsRune(" /@,;&?=:", word[end-1]) {
			return end
		}
	}
	return len(word)
}

func length(text string) int { return utf8.RuneCountInString(text) }
