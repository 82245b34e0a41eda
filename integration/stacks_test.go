//go:build integration

package integration

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.yaml.in/yaml/v3"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// A stack file cannot include another, so both say what the provider and the queue are.
func TestBothStacksRunTheSameProviderAndQueue(t *testing.T) {
	t.Parallel()
	differences := map[string]map[string]bool{
		"provider": {"standalone": true, "port": true, "inner_port": true, "ports": true, "networks": true, "mode": true, "endpoint_mode": true},
		"queue":    {"placement": true},
	}
	var gateway, standalone struct{ Services map[string]map[string]any }
	must.OK(t, yaml.Unmarshal(must.Value(os.ReadFile("../deploy/swarm/stack.yml")), &gateway))
	must.OK(t, yaml.Unmarshal(must.Value(os.ReadFile("../deploy/swarm/standalone.yml")), &standalone))
	for service, differs := range differences {
		meant := cmpopts.IgnoreMapEntries(func(key string, _ any) bool { return differs[key] })
		if diff := cmp.Diff(gateway.Services[service], standalone.Services[service], meant); diff != "" || gateway.Services[service] == nil {
			t.Errorf("the service %s differs between stack.yml and standalone.yml:\n%s", service, diff)
		}
	}
}
