//go:build chaos

// Package chaos holds the faults that are too slow for `make test`.
package chaos

import (
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	cluster = harness.Start()
	m.Run()
}

func since(start time.Time) time.Duration { return time.Since(start).Round(10 * time.Millisecond) }
