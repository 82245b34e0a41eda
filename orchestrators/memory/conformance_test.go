package memory

import (
	"testing"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/conformance"
)

func TestConformance(t *testing.T) {
	size := orchestrators.Resources{MemoryBytes: 8 << 30, MilliCPU: 4000}
	cluster := NewCluster(Config{
		Nodes:  []Node{{Name: "a", Size: size}, {Name: "b", Size: size}},
		Images: map[string]Image{"serving": {Lines: []string{conformance.FirstLine}}, "exiting": {ExitCode: 3}},
	})
	conformance.Run(t, conformance.Images{Serving: "serving", Exiting: "exiting", Missing: "missing"},
		func(installation string) (orchestrators.Driver, error) { return cluster.Driver(installation), nil })
}
