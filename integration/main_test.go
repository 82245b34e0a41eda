//go:build integration

// Package integration tests the provider from outside, on the orchestrator that ORCHESTRATOR names.
package integration

import (
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	cluster = harness.Start()
	if cluster.Standalone {
		skipWithoutTheGateway()
	}
	m.Run()
}

// throughBoth runs the test through the gateway if there is one, then straight at the provider.
func throughBoth(t *testing.T, test func(t *testing.T, client *harness.Client)) {
	if !cluster.Standalone {
		t.Run("gateway", func(t *testing.T) { test(t, cluster.Gateway) })
	}
	t.Run("provider", func(t *testing.T) { test(t, cluster.Provider(t)) })
}

// shippedProviders returns a client for each shipped provider, through the gateway if there is one.
func shippedProviders() []*harness.Client {
	if cluster.Standalone {
		return []*harness.Client{cluster.At(cluster.Main), cluster.At(cluster.Second)}
	}
	return []*harness.Client{cluster.Gateway}
}
