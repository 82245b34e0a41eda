//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// These tests put the extremes of what a deployment may hold through the real
// platform. None may be accepted and then fail the platform's own validation.

// probes sets one key of both the health and the readiness probe.
func probes(key, value string) harness.Option {
	return harness.All(harness.Annotation("com.openfaas.health.http."+key, value), harness.Annotation("com.openfaas.ready.http."+key, value))
}

func padded(text string, length int) string { return text + strings.Repeat("x", length-len(text)) }

// fillSpec pads a variable until the spec is as large as it may be.
func fillSpec(t *testing.T, fn *harness.Function) {
	harness.Env("padding", "")(&fn.Spec)
	_, parsed, err := spec.Parse(fn.Spec)
	must.OK(t, err)
	harness.Env("padding", padded("", spec.MaxBytes-len(must.Value(json.Marshal(parsed)))))(&fn.Spec)
}

func TestBoundsLeastValuesServe(t *testing.T) {
	t.Parallel()
	secret := cluster.Gateway.NewSecret(t, "x")
	fn := cluster.Gateway.DeployReady(t, harness.Abrupt, harness.Name("0"), harness.Secrets(secret),
		harness.Env("port", "1"), harness.Env("write_timeout", "1ns"), harness.Env("max_inflight", "1"),
		harness.Env("a", ""), harness.Label("a", ""), harness.Annotation("a", ""),
		harness.Requests("1b", "1m"),
		probes("initialDelay", "0"), probes("periodSeconds", "100ms"), probes("path", "/"),
		harness.Annotation("com.openfaas.health.http.timeoutSeconds", "100ms"),
		harness.Annotation("com.openfaas.ready.http.failureThreshold", "1"),
		harness.Replicas(1), harness.Scaling("target", "0.001"), harness.Scaling("target-proportion", "0.01"),
		harness.Scaling("down.window", "0"), harness.Rollout("surge", "1%"))
	fn.WantSecret(t, secret, "x")

	// write_timeout is also the time that the platform has to stop the replica.
	fn.Delete(t)
	fn.WaitContainers(t, 0)
}

func TestBoundsGreatestValuesServe(t *testing.T) {
	t.Parallel()
	secret := padded(harness.UniqueName(t), 253)
	cluster.Gateway.Secret(t, http.MethodPost, secret, "value").Want(t, http.StatusAccepted)
	registry := testimage.Open()
	image := harness.PushVersion(t, registry, padded(harness.UniqueName(t), 200)+":"+padded("", 128), "long")
	fn := cluster.Gateway.NewFunction(t, harness.Abrupt, harness.Name(padded(harness.UniqueName(t), 63)), harness.Image(image), harness.Secrets(secret),
		harness.Env("port", "65535"), harness.Env("write_timeout", "2562047h47m16.854775807s"), harness.Env("max_inflight", "9223372036854775807"),
		harness.Env("mode", "http"), harness.Env("upstream_url", "http://127.0.0.1:1"),
		harness.Env(padded("", 2000), "v"), harness.Label(padded("", 2000), "v"), harness.Annotation(padded("", 2000), "v"),
		probes("periodSeconds", "1h"), probes("timeoutSeconds", "1h"), probes("failureThreshold", "1000"),
		harness.Annotation("com.openfaas.ready.http.periodSeconds", "1s"), harness.Annotation("com.openfaas.health.http.path", padded("/?", 4000)),
		harness.Scaling("max", "1000"), harness.Scaling("target", "1000000"), harness.Scaling("target-proportion", "1"),
		harness.Scaling("down.window", "1h"), harness.Scaling("zero", "true"), harness.Scaling("zero-duration", "720h"),
		harness.Rollout("surge", "1000"), harness.Rollout("deadline", "24h"))
	fillSpec(t, fn)
	fn.Create(t)
	fn.WaitSettled(t)
	fn.WantSecret(t, secret, "value")
	fn.Call(t, "/sleep?for=50ms").Want(t, http.StatusOK)

	// A drain and a stop have to cope with these values too.
	fn.Update(t, harness.Env("padding", ""))
	fn.WaitReplaced(t)
}

// A function with these values may never answer, but its container must start.
func TestBoundsStart(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]harness.Option{
		"least": harness.All(harness.Limits("1b", ""), harness.Requests("1b", "1m"),
			probes("timeoutSeconds", "100ms"), probes("failureThreshold", "1"), probes("initialDelay", "1ns")),
		"greatest": harness.All(probes("initialDelay", "1h"), probes("periodSeconds", "1h"),
			harness.Annotation("com.openfaas.ready.http.successThreshold", "1000"), harness.Env("write_timeout", "3600")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster.Gateway.Deploy(t, option, harness.Abrupt).WaitContainers(t, 1)
		})
	}
}

func TestBoundsThatNoNodeMeetsAreRefusedOrExplained(t *testing.T) {
	t.Parallel()
	explained := regexp.MustCompile(`(?i)no node`)
	options := []harness.Option{
		harness.All(harness.Requests("1024Ti", ""), harness.Limits("1024Ti", ""), harness.Replicas(spec.MaxReplicas)),
		harness.Requests("", "4096 cores"),
	}
	for _, constraint := range []string{
		"zone == " + padded("", 10_000), padded("", 10_000) + " == a", "zone == é 世界", "zone == a==b", `zone == "!"`, "1/2 == a", "node.labels.- == a",
		"zone version banana", "zone semver ~> 1.0", "zone semver >= 1.2.3.4.5", "zone set_contains ,",
		"node.pool == absent", "node.pool == no such pool!", "datacenter == no [such", "node.id == -",
	} {
		options = append(options, harness.Constraints(constraint))
	}
	for i, option := range options {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			fn := cluster.Gateway.NewFunction(t, option)
			answer := cluster.Gateway.DoJSON(t, http.MethodPost, "/system/functions", fn.Spec)
			if answer.Status == http.StatusBadRequest {
				return
			}
			answer.Want(t, http.StatusAccepted)
			if reason := fn.WaitFailed(t, "").Rollout.Reason; !explained.MatchString(reason) {
				t.Errorf("%.80q was accepted, and failed with %.300q", fn.Spec.Constraints, reason)
			}
		})
	}
}

// Swarm reserves nothing for a limit and Nomad all of it, so either outcome is right.
func TestBoundsOfLimitsServeOrFindNoRoom(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]harness.Option{"memory": harness.Limits("1024Ti", ""), "cpu": harness.Limits("", "4096 cores")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			status := cluster.Gateway.Deploy(t, option, harness.Abrupt).WaitFor(t, "to end its rollout", func(s harness.Status) bool {
				return s.Rollout.State == report.Complete || s.Rollout.State == report.Failed
			})
			if status.Rollout.State == report.Failed && !strings.Contains(status.Rollout.Reason, "no node") {
				t.Errorf("the rollout failed with %q", status.Rollout.Reason)
			}
		})
	}
}

func TestBoundsOfTheProvidersWriteTimeout(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t), "write_timeout=1h1s")
	provider.DeployReady(t, harness.Abrupt).Call(t, "/").Want(t, http.StatusOK)
}
