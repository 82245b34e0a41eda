package nomad

import (
	"encoding/base64"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestEnvSurvivesExpansion(t *testing.T) {
	reference := regexp.MustCompile(`\$\{[\w.-]+\}`)
	parts := rapid.SampledFrom([]string{"$", "{", "}", "${", "x", "node.unique.name", "NOMAD_META_dollar", "\n"})
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOf(parts).Draw(t, "parts"), "")
		job := new(Driver).job(orchestrators.WorkloadSpec{Env: []orchestrators.Pair{{Key: "v", Value: value}}}, size{}, 1)
		got := reference.ReplaceAllStringFunc(job.TaskGroups[0].Tasks[0].Env["v"], func(name string) string {
			return job.Meta[strings.TrimPrefix(name[:len(name)-1], "${NOMAD_META_")]
		})
		if got != value {
			t.Fatalf("%q became %q", value, got)
		}
	})
}

func TestCheckWorkloadNamesTheField(t *testing.T) {
	type spec = orchestrators.WorkloadSpec
	env := func(key, value string) spec { return spec{Env: []orchestrators.Pair{{Key: key, Value: value}}} }
	secret := func(name string) spec { return spec{Secrets: []orchestrators.SecretMount{{Name: name}}} }
	constraint := func(field orchestrators.NodeField, operator orchestrators.Operator, value string) spec {
		return spec{Constraints: []orchestrators.Constraint{{Field: field, Operator: operator, Value: value}}}
	}
	for field, specs := range map[string][]spec{
		"":        {env("NOMAD_ADDR", "${x}"), env("a.b-c", ""), secret("tls.key"), constraint(orchestrators.NodeClass, "regexp", "^a")},
		"envVars": {env("NOMAD_META_dollar", ""), env("NOMAD_ALLOC_DIR", "/etc"), env("a=b", ""), env("a", "\x00"), env("a", "\xff")},
		"labels":  {{Labels: []orchestrators.Pair{{Key: "a", Value: "e\u0301"}}}},
		"secrets": {secret(".."), secret("a/b"), secret("${x}"), {Secrets: make([]orchestrators.SecretMount, maxMounts+1)}},
		"constraints": {
			constraint(orchestrators.NodeRole, "==", "manager"), constraint(orchestrators.NodeName, "~", "a"),
			constraint(orchestrators.NodeName, "==", "${meta.x}"), constraint(orchestrators.NodeName, "regexp", "("),
			constraint(orchestrators.NodeName, "version", "banana"), constraint(orchestrators.NodeName, "semver", "~> 1.0"),
			constraint(orchestrators.NodeName, "semver", "=> 1.0"), constraint(orchestrators.NodeName, "semver", "1.0,"),
		},
		"health path":    {{Health: orchestrators.Probe{Path: "//elsewhere/"}}, {Health: orchestrators.Probe{Path: "/%zz"}}},
		"identity token": {{Login: &orchestrators.RegistryLogin{IdentityToken: "x"}}},
	} {
		for _, s := range specs {
			err := new(Driver).CheckWorkload(s)
			if field == "" && err != nil || field != "" && (!errors.Is(err, orchestrators.ErrInvalid) || !strings.Contains(err.Error(), field)) {
				t.Errorf("%+v: got %v, want a fault in %q", s, err, field)
			}
		}
	}
}

func TestLargestCopyFitsAVariable(t *testing.T) {
	bytes := len(installationKey) + 20 + base64.StdEncoding.EncodedLen(maxSecretBytes)
	for i := range maxMounts {
		const mostPadding = 3
		bytes += len(mountItem(i)) + mostPadding
	}
	if bytes > 64<<10 {
		t.Fatalf("a copy may take %d bytes", bytes)
	}
}

func TestPools(t *testing.T) {
	pool := func(operator orchestrators.Operator, name string) orchestrators.Constraint {
		return orchestrators.Constraint{Field: orchestrators.NodePool, Operator: operator, Value: name}
	}
	if job := jobWithPlacement("j", orchestrators.WorkloadSpec{}); job.NodePool != nil || !slices.Equal(job.Datacenters, []string{"*"}) {
		t.Errorf("no constraint: got %+v", job)
	}
	for _, c := range []struct {
		constraints []orchestrators.Constraint
		pool        string
		left        int
	}{
		{[]orchestrators.Constraint{pool("==", "a")}, "a", 0},
		{[]orchestrators.Constraint{pool("!=", "a")}, "all", 1},
		{[]orchestrators.Constraint{pool("!=", "a"), pool("==", "b")}, "b", 1},
		{[]orchestrators.Constraint{pool("==", "a"), pool("==", "b")}, "a", 1},
	} {
		if job := jobWithPlacement("j", orchestrators.WorkloadSpec{Constraints: c.constraints}); *job.NodePool != c.pool || len(job.Constraints) != c.left {
			t.Errorf("%+v: got pool %s and %d constraints", c.constraints, *job.NodePool, len(job.Constraints))
		}
	}
}

func nodeWith(mhz int64, cores uint16) *api.NodeListStub {
	return &api.NodeListStub{NodeResources: &api.NodeResources{Cpu: api.NodeCpuResources{CpuShares: mhz, TotalCpuCores: cores}}}
}

func TestSizes(t *testing.T) {
	type resources = orchestrators.Resources
	for name, c := range map[string]struct {
		limits, requests resources
		oversubscribed   bool
		want             size
	}{
		"none":           {want: size{memoryMB: 128, mhz: 200}},
		"floors":         {limits: resources{MemoryBytes: 1, MilliCPU: 1}, want: size{memoryMB: 20, mhz: 20, cpuLimited: true}},
		"rounded up":     {limits: resources{MemoryBytes: 128e6}, want: size{memoryMB: 123, mhz: 200}},
		"limit reserved": {resources{MemoryBytes: 64 << 20, MilliCPU: 500}, resources{MemoryBytes: 20 << 20, MilliCPU: 50}, false, size{64, 0, 1000, true}},
		"oversubscribed": {resources{MemoryBytes: 64 << 20}, resources{MemoryBytes: 20 << 20, MilliCPU: 50}, true, size{20, 64, 100, false}},
		"small request":  {requests: resources{MemoryBytes: 20 << 20}, want: size{memoryMB: 128, mhz: 200}},
		"large request":  {requests: resources{MemoryBytes: 1 << 30}, oversubscribed: true, want: size{memoryMB: 1024, mhz: 200}},
	} {
		spec := orchestrators.WorkloadSpec{Limits: c.limits, Requests: c.requests}
		if got := sizeOf(spec, resources{MemoryBytes: 128 << 20, MilliCPU: 100}, []*api.NodeListStub{nodeWith(8000, 4)}, c.oversubscribed); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// dockerQuota is the quota in µs that Nomad's Docker driver gives a task on a node.
func dockerQuota(mhz int, node *api.NodeListStub) int64 {
	cpu := node.NodeResources.Cpu
	return int64(float64(mhz)/float64(cpu.CpuShares)*100_000) * int64(cpu.TotalCpuCores)
}

func TestLeastCPULimitIsOneThatDockerAccepts(t *testing.T) {
	spec := orchestrators.WorkloadSpec{Limits: orchestrators.Resources{MilliCPU: 1}}
	for cores := uint16(1); cores <= 256; cores++ {
		node := nodeWith(int64(cores)*2500, cores)
		if quota := dockerQuota(sizeOf(spec, orchestrators.Resources{}, []*api.NodeListStub{node}, false).mhz, node); quota < 1000 || quota > 1500 {
			t.Errorf("on %d cores the quota is %d µs", cores, quota)
		}
	}
}

func TestCPULimitIsMetOnEveryNode(t *testing.T) {
	anyNode := rapid.Custom(func(t *rapid.T) *api.NodeListStub {
		return nodeWith(rapid.Int64Range(500, 500_000).Draw(t, "mhz"), rapid.Uint16Range(1, 256).Draw(t, "cores"))
	})
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(anyNode, 1, 5).Draw(t, "nodes")
		limit := rapid.Int64Range(1, 64_000).Draw(t, "limit")
		got := sizeOf(orchestrators.WorkloadSpec{Limits: orchestrators.Resources{MilliCPU: limit}}, orchestrators.Resources{}, nodes, false)
		for _, node := range nodes {
			if quota := dockerQuota(got.mhz, node); quota < max(limit*100, 1000) {
				t.Fatalf("%d MHz is a quota of %d µs on %+v", got.mhz, quota, node.NodeResources.Cpu)
			}
		}
	})
}
