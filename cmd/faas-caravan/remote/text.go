package remote

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/faas-caravan/faas-caravan/cmd/faas-caravan/layout"
)

// printable spells out whatever a terminal would act on. All text from the server passes through it.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// printableJSON also escapes the controls that JSON allows raw.
func printableJSON[T any](value T, indented bool) (string, error) {
	var encoded, b strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if indented {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String(), nil
}

// table aligns rows of printable cells.
type table [][]string

func (t *table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	*t = append(*t, cells)
}

// String fits the table to the terminal by wrapping its last column, which is the place for a reason.
func (t table) String() string {
	width, _ := layout.Width(os.Stdout)
	return layout.Table(t, width)
}

// under returns the rows below a heading, or no table if there are none.
func (t table) under(heading ...string) table {
	if len(t) == 0 {
		return nil
	}
	return append(table{heading}, t...)
}

// age is the time since then, in its largest unit.
func age(then time.Time) string {
	switch d := max(time.Since(then), 0); {
	case then.IsZero():
		return "-"
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}

// relative is a time as "in 5m" or "5m ago".
func relative(at time.Time) string {
	switch left := time.Until(at); {
	case at.IsZero():
		return "-"
	case left > 0:
		return "in " + age(time.Now().Add(-left))
	}
	return age(at) + " ago"
}

func moment(at time.Time) string { return at.UTC().Format(time.RFC3339) + " (" + relative(at) + ")" }
