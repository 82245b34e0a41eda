//go:build integration

package swarm

import (
	"testing"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/conformance"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.PushImages(t), func(installation string) (orchestrators.Driver, error) {
		return New(Config{Installation: installation})
	})
}
