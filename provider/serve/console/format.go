package console

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// formats return plain strings, which the templates escape.
var formats = template.FuncMap{
	"number": number, "plural": plural, "seconds": seconds, "cores": cores, "bytes": bytesText,
	"relative": relative, "percent": percent, "shortID": shortID, "shortImage": shortImage,
}

var english = message.NewPrinter(language.English)

func number(n int) string { return english.Sprintf("%d", n) }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

// rounded keeps about three digits, and never uses an exponent.
func rounded(value float64) string {
	switch {
	case value >= 100:
		return number(int(value + .5))
	case value >= 1:
		return strconv.FormatFloat(value, 'g', 3, 64)
	}
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(value, 'f', 2, 64), "0"), ".")
}

func rate(perSecond float64) string { return rounded(perSecond) + "/s" }
func bytesText(size int64) string   { return spec.FormatMemory(size) }

func cores(milliCPU float64) string {
	if milliCPU < 1000 {
		return rounded(milliCPU) + "m"
	}
	return rounded(milliCPU/1000) + " cores"
}

func seconds(value float64) string {
	if value < 1 {
		return rounded(1000*value) + " ms"
	}
	return rounded(value) + " s"
}

func percent(part, whole int) string { return rounded(100*float64(part)/float64(max(whole, 1))) + "%" }

// relative needs no time zone.
func relative(t time.Time) string {
	var text string
	switch d := time.Since(t).Abs(); {
	case d < time.Second:
		return "now"
	case d < time.Minute:
		text = fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		text = fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		text = fmt.Sprintf("%d h", d/time.Hour)
	default:
		text = fmt.Sprintf("%d days", d/(24*time.Hour))
	}
	if t.After(time.Now()) {
		return "in " + text
	}
	return text + " ago"
}

// shortID is the start of a replica's, which both platforms take for the whole.
func shortID(id string) string { return fmt.Sprintf("%.12s", id) }

// shortImage cuts a digest as Docker does.
func shortImage(image string) string {
	if name, digest, found := strings.Cut(image, "@"); found {
		return fmt.Sprintf("%s@%.19s", name, digest)
	}
	return image
}
