package console

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/serve/console/history"
)

// A chart is drawn in this box, which the style sheet stretches.
const chartWidth, chartHeight = 600, 100

// span is the time that charts cover, and whose calls are in them.
type span struct {
	Window             time.Duration
	Providers, Missing int
}

func (s span) Minutes() int { return int(s.Window.Minutes()) }

// windowFor lets a new function fill its charts.
func windowFor(age time.Duration) time.Duration {
	const step = 5 * time.Minute
	return min(max(age, 0).Truncate(step)+step, history.Length)
}

type chart struct {
	Title, Tone string
	// Top is the value at the upper edge.
	Top   string
	Lines []line
}

// line is one measure. A chart fills the area under its first.
type line struct {
	Name, Last string
	Path, Area string
}

// measure gives a point's value, or NaN if it has none.
type measure struct {
	name  string
	value func(history.Point) float64
}

func newCharts(t history.Timeline) []chart {
	step := t.Step.Seconds()
	ifCalled := func(p history.Point, value float32) float64 {
		if p.Calls == 0 {
			return math.NaN()
		}
		return float64(value)
	}
	// A replica that runs uses memory, so none means that there were no figures.
	ifMeasured := func(p history.Point, value float32) float64 {
		if p.Available > 0 && p.MemoryBytes == 0 {
			return math.NaN()
		}
		return float64(value)
	}
	const mebibyte = 1 << 20
	return []chart{
		newChart(t, "Calls", "busy", .1, rate, measure{"", func(p history.Point) float64 { return float64(p.Calls) / step }}),
		newChart(t, "Errors", "bad", .1, rate, measure{"", func(p history.Point) float64 { return float64(p.Errors) / step }}),
		newChart(t, "Latency", "other", .001, seconds,
			measure{"mean", func(p history.Point) float64 { return ifCalled(p, p.Seconds/float32(p.Calls)) }},
			measure{"p99", func(p history.Point) float64 { return ifCalled(p, p.P99Seconds) }}),
		newChart(t, "Replicas", "good", 2, func(count float64) string { return number(int(count)) },
			measure{"available", func(p history.Point) float64 { return float64(p.Available) }},
			measure{"desired", func(p history.Point) float64 { return float64(p.Desired) }}),
		newChart(t, "CPU", "busy", 10, cores, measure{"", func(p history.Point) float64 { return ifMeasured(p, p.MilliCPU) }}),
		newChart(t, "Memory", "other", 10, func(size float64) string { return bytesText(int64(size * mebibyte)) },
			measure{"", func(p history.Point) float64 { return ifMeasured(p, p.MemoryBytes) / mebibyte }}),
	}
}

// newChart draws measures to one scale, whose top is at least leastTop.
func newChart(t history.Timeline, title, tone string, leastTop float64, format func(float64) string, measures ...measure) chart {
	values, top := make([][]float64, len(measures)), leastTop
	for i, m := range measures {
		values[i] = valuesOf(t, m.value)
		top = max(top, highest(values[i]))
	}
	top = roundUp(top)
	c := chart{Title: title, Tone: tone, Top: format(top)}
	for i, m := range measures {
		l := line{Name: m.name, Last: "–"}
		if last := values[i][len(values[i])-1]; !math.IsNaN(last) {
			l.Last = format(last)
		}
		l.Path, l.Area = draw(values[i], top)
		c.Lines = append(c.Lines, l)
	}
	return c
}

// spark is the small chart of a function in a list.
type spark struct {
	Calls, Errors                 int
	CallLine, CallArea, ErrorArea string
}

func newSpark(t history.Timeline) (s spark) {
	for _, p := range t.Points {
		s.Calls, s.Errors = s.Calls+int(p.Calls), s.Errors+int(p.Errors)
	}
	calls := valuesOf(t, func(p history.Point) float64 { return float64(p.Calls) })
	top := max(1, highest(calls))
	s.CallLine, s.CallArea = draw(calls, top)
	_, s.ErrorArea = draw(valuesOf(t, func(p history.Point) float64 { return float64(p.Errors) }), top)
	return s
}

func valuesOf(t history.Timeline, value func(history.Point) float64) []float64 {
	values := make([]float64, len(t.Points))
	for i, p := range t.Points {
		if values[i] = value(p); i < t.Unknown {
			values[i] = math.NaN()
		}
	}
	return values
}

func highest(values []float64) (most float64) {
	for _, value := range values {
		if value > most {
			most = value
		}
	}
	return most
}

// roundUp returns the next of 1, 2, 3, 4, 6, 8, 10, 20 and so on.
func roundUp(value float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(value)))
	for _, times := range []float64{1, 2, 3, 4, 6, 8} {
		if value <= times*unit {
			return times * unit
		}
	}
	return 10 * unit
}

// draw returns SVG paths of the line and of the area under it, with gaps where there is no value.
func draw(values []float64, top float64) (path, area string) {
	var lines, areas strings.Builder
	x := func(i int) int { return i * chartWidth / (len(values) - 1) }
	for i := 0; i < len(values); i++ {
		var run strings.Builder
		first := i
		for ; i < len(values) && !math.IsNaN(values[i]); i++ {
			fmt.Fprintf(&run, " %d,%.0f", x(i), chartHeight*(1-values[i]/top))
		}
		if i > first {
			// The step of no length makes a dot of a single value.
			fmt.Fprintf(&lines, "M%sh0", run.String())
			fmt.Fprintf(&areas, "M%d,%d%sV%dz", x(first), chartHeight, run.String(), chartHeight)
		}
	}
	return lines.String(), areas.String()
}
