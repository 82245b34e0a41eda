//go:build bench

// Package bench measures the real binary on a test cluster. Each benchmark runs
// once, takes its own samples, and prints them as the rows of docs/benchmarks.md.
package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	cluster = harness.Start()
	m.Run()
}

// startProvider gives a benchmark an installation of its own. It asks no registry.
func startProvider(b *testing.B) (*harness.Provider, string) {
	waitUntilQuiet(b)
	installation := cluster.NewInstallation(b)
	return cluster.StartProvider(b, installation, "pin_images=false"), installation
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func percentile[T cmp.Ordered](samples []T, percent int) T {
	return slices.Sorted(slices.Values(samples))[len(samples)*percent/100]
}

func median[T cmp.Ordered](samples []T) T { return percentile(samples, 50) }

func ms(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}

func ratio[T time.Duration | float64](a, b T) string {
	return fmt.Sprintf("%.2fx", float64(a)/float64(b))
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// medianOf times the work that many times.
func medianOf(times int, work func()) time.Duration {
	samples := make([]time.Duration, times)
	for i := range samples {
		samples[i] = timed(work)
	}
	return median(samples)
}

// deployMany returns the functions once all have settled. It starts a few at a time, as the cores allow.
func deployMany(b *testing.B, client *harness.Client, count int, options ...harness.Option) (functions []*harness.Function) {
	const together = 10
	for i := range count + together {
		if i < count {
			functions = append(functions, client.Deploy(b, harness.Image(cluster.Images.PlainByDigest), harness.Replicas(1), harness.All(options...)))
		}
		if i >= together {
			functions[i-together].WaitSettled(b)
		}
	}
	return functions
}
