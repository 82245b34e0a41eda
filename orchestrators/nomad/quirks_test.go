//go:build integration

package nomad

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

type container struct {
	State  struct{ Running bool }
	Config struct {
		Env    []string
		Labels map[string]string
	}
	HostConfig struct {
		CPUQuota, CPUPeriod, Memory int64
		ExtraHosts                  []string
	}
}

// inspect asks the engine of the replica's node, which the test cluster leaves open.
func inspect(t *testing.T, replica orchestrators.Replica) (c container) {
	t.Helper()
	must.OK(t, json.Unmarshal([]byte(fetch("http://"+replica.Addr.Addr().String()+":2375/containers/"+taskName+"-"+string(replica.ID)+"/json")), &c))
	return c
}

func TestContainerIsAsSpecified(t *testing.T) {
	d := connect(t, newInstallation())
	texts := []string{
		"${node.unique.name}", "${NOMAD_META_dollar}", "$${x}", "$$${x}", "${", "$", "%{ if x }", "%%{x}", "100%",
		"{{ env \"HOME\" }}", "a\rb\r\nc\n", "\ufeffé世🙂", `"\n\u0041\`, "", " ", "\x01\x7f\t", "${secret.a.b}",
	}
	spec := functionSpec(t, "exact-aaaaaa")
	for i, text := range texts {
		spec.Env = append(spec.Env, orchestrators.Pair{Key: "v.x-" + strconv.Itoa(i), Value: text})
		spec.Labels = append(spec.Labels, orchestrators.Pair{Key: strconv.Itoa(i) + text, Value: text})
	}
	spec.Env = append(spec.Env, orchestrators.Pair{Key: "node", Value: "e\u0301"})
	spec.Limits = orchestrators.Resources{MemoryBytes: 50 << 20, MilliCPU: 250}
	spec.ReadOnlyRoot = true
	binary := make([]byte, maxSecretBytes-3)
	for i := range binary {
		binary[i] = byte(i * 7)
	}
	values := map[string]string{"tls.key": string(binary), "short": "\n{{"}
	for name, value := range values {
		id := orchestrators.SecretID("of" + strings.ReplaceAll(name, ".", "-"))
		must.OK(t, d.CreateSecret(t.Context(), id, []byte(value)))
		spec.Secrets = append(spec.Secrets, orchestrators.SecretMount{Name: name, ID: id})
	}
	must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	w := await(t, d, spec.ID, func(w orchestrators.Workload) bool { return running(1)(w) && !w.Replicas[0].StartedAt.IsZero() })
	replica := w.Replicas[0]

	got := inspect(t, replica)
	for _, env := range spec.Env {
		if !slices.Contains(got.Config.Env, env.Key+"="+env.Value) {
			t.Errorf("env %s is not %q", env.Key, env.Value)
		}
	}
	if slices.ContainsFunc(got.Config.Env, func(env string) bool { return strings.HasPrefix(env, "NOMAD_TOKEN") }) {
		t.Error("the function has a Nomad token")
	}
	for _, label := range spec.Labels {
		if value, found := got.Config.Labels[label.Key]; !found || value != label.Value {
			t.Errorf("label %q is %q", label.Key, value)
		}
	}
	if host := got.HostConfig; host.CPUQuota*1000/host.CPUPeriod != 250 || host.Memory != 50<<20 || !slices.Equal(host.ExtraHosts, []string{"gateway:127.0.0.9", "gateway.openfaas:127.0.0.9"}) {
		t.Errorf("got %+v", host)
	}

	// A new count, the loss of the copy and a restart all leave the secrets in place.
	must.OK(t, d.ScaleWorkload(t.Context(), spec.ID, w.Version, 2))
	if after := await(t, d, spec.ID, running(2)).Replicas[0]; after.ID != replica.ID || !after.StartedAt.Equal(replica.StartedAt) {
		t.Errorf("scaling replaced %+v with %+v", replica, after)
	}
	must.Value(d.writes.Variables().Delete(jobVariables+d.jobID(spec.ID), nil))
	must.OK(t, d.writes.Allocations().Restart(&api.Allocation{ID: string(replica.ID)}, taskName, nil))
	w = await(t, d, spec.ID, func(w orchestrators.Workload) bool {
		return running(2)(w) && w.Replicas[0].StartedAt.After(replica.StartedAt)
	})
	if w.LastFailure != nil {
		t.Errorf("a restart by hand counts as the failure %+v", w.LastFailure)
	}
	for name, value := range values {
		if got := call(replica, "/file?path="+url.QueryEscape(orchestrators.SecretDir+"/"+name)); got != value {
			t.Errorf("secret %s is %.40q", name, got)
		}
	}
}

func TestServiceRegistrationShowsAStart(t *testing.T) {
	d := connect(t, newInstallation())
	spec := functionSpec(t, "start-aaaaaa")
	must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	started := await(t, d, spec.ID, running(1)).Replicas[0]
	var unreported []allocation
	for _, id := range []string{string(started.ID), "unregistered"} {
		stub := api.AllocationListStub{ID: id, JobID: d.jobID(spec.ID), ClientStatus: api.AllocClientStatusPending}
		unreported = append(unreported, allocation{AllocationListStub: stub})
	}
	must.OK(t, d.markRegistered(t.Context(), unreported))
	if !unreported[0].registered || unreported[1].registered {
		t.Fatalf("got %+v", unreported)
	}
}

func TestJobStoppedByHandIsRevived(t *testing.T) {
	d := connect(t, newInstallation())
	spec := functionSpec(t, "stopped-aaaaaa")
	must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	await(t, d, spec.ID, running(1))
	_, _, err := d.writes.Jobs().Deregister(d.jobID(spec.ID), false, nil)
	must.OK(t, err)
	w := await(t, d, spec.ID, running(0))
	if w.Count != 0 || w.LastFailure != nil {
		t.Fatalf("got %+v", w)
	}
	must.OK(t, d.ScaleWorkload(t.Context(), spec.ID, w.Version, 1))
	await(t, d, spec.ID, running(1))
}

// A client stops the allocations of purged jobs two at a time, and each may take its whole kill timeout.
func TestSlowStopsDelayNoOtherRemoval(t *testing.T) {
	d := connect(t, newInstallation())
	node := must.Value(d.listNodes(t.Context()))[0]
	ids := []orchestrators.WorkloadID{"slow1-aaaaaa", "slow2-aaaaaa", "quick-aaaaaa"}
	for _, id := range ids {
		spec := functionSpec(t, id)
		spec.Constraints = []orchestrators.Constraint{{Field: orchestrators.NodeID, Operator: orchestrators.Equal, Value: node.ID}}
		if id.Owner() != "quick" {
			spec.Env, spec.StopGrace = []orchestrators.Pair{{Key: "healthcheck_interval", Value: "30s"}}, time.Minute
		}
		must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	}
	var replicas []orchestrators.Replica
	for _, id := range ids {
		w := await(t, d, id, func(w orchestrators.Workload) bool { return running(1)(w) && !w.Replicas[0].StartedAt.IsZero() })
		replicas = append(replicas, w.Replicas[0])
	}
	slow, quick := replicas[:2], replicas[2]
	t.Cleanup(func() {
		for _, replica := range slow {
			if !inspect(t, replica).State.Running {
				continue // its port may be another's by now
			}
			if response, err := http.Get("http://" + replica.Addr.String() + "/crash"); err == nil {
				response.Body.Close()
			}
		}
	})

	start := time.Now()
	for _, id := range ids {
		must.OK(t, d.RemoveWorkload(t.Context(), id))
	}
	for inspect(t, quick).State.Running {
		if time.Since(start) > 2*time.Minute {
			t.Fatal("the quick replica still runs")
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Logf("the quick replica has stopped after %v", time.Since(start))
	for _, replica := range slow {
		if !inspect(t, replica).State.Running {
			t.Errorf("the quick replica stopped only after the slow one %s", replica.ID)
		}
	}
}

// Installation "a" with workload "b-fn-aaaaaa" has the same job ID as "a-b" with "fn-aaaaaa".
func TestJobOfAMatchingNameIsLeftAlone(t *testing.T) {
	name := newInstallation()
	ours, theirs := connect(t, name), connect(t, name+"-b")
	spec := functionSpec(t, "fn-aaaaaa")
	spec.Secrets = []orchestrators.SecretMount{{Name: "key", ID: "key"}}
	must.OK(t, theirs.CreateSecret(t.Context(), "key", []byte("theirs")))
	must.OK(t, ours.CreateSecret(t.Context(), "key", []byte("ours")))
	must.OK(t, theirs.CreateWorkload(t.Context(), spec, 0))
	before := await(t, theirs, spec.ID, running(0))
	copyBefore := must.Value(readVariable(t.Context(), theirs.reads, jobVariables+theirs.jobID(spec.ID)))

	spec.ID = "b-fn-aaaaaa"
	if err := ours.CreateWorkload(t.Context(), spec, 1); !errors.Is(err, orchestrators.ErrConflict) {
		t.Errorf("create: %v", err)
	}
	if err := ours.ScaleWorkload(t.Context(), spec.ID, before.Version, 1); !errors.Is(err, orchestrators.ErrNotFound) {
		t.Errorf("scale: %v", err)
	}
	if listed := must.Value(ours.ListWorkloads(t.Context())); len(listed) > 0 {
		t.Errorf("listed %+v", listed)
	}
	must.OK(t, ours.RemoveWorkload(t.Context(), spec.ID))
	must.OK(t, ours.RemoveOrphanCopies(t.Context(), time.Now().Add(time.Hour)))
	after := await(t, theirs, before.ID, running(0))
	if after.Version != before.Version || must.Value(readVariable(t.Context(), theirs.reads, copyBefore.Path)).ModifyIndex != copyBefore.ModifyIndex {
		t.Error("the job or its secrets changed")
	}
}

func TestCopyLeftByACrash(t *testing.T) {
	d := connect(t, newInstallation())
	must.OK(t, d.CreateSecret(t.Context(), "key", []byte("value")))
	retried := functionSpec(t, "retried-aaaaaa")
	retried.Secrets = []orchestrators.SecretMount{{Name: "key", ID: "key"}}
	abandoned := retried
	abandoned.ID = "abandoned-aaaaaa"
	must.OK(t, d.copySecrets(t.Context(), retried))
	must.OK(t, d.copySecrets(t.Context(), abandoned))
	must.OK(t, d.CreateWorkload(t.Context(), retried, 0))
	expect := func(when string, want int) {
		t.Helper()
		if copies := must.Value(d.listVariables(t.Context(), jobVariables+d.jobPrefix())); len(copies) != want {
			t.Fatalf("%s: got %+v, want %d", when, copies, want)
		}
	}
	must.OK(t, d.RemoveOrphanCopies(t.Context(), time.Now().Add(-time.Minute)))
	expect("while young", 2)
	must.OK(t, d.RemoveOrphanCopies(t.Context(), time.Now().Add(time.Hour)))
	expect("when old", 1)
	must.OK(t, d.RemoveWorkload(t.Context(), retried.ID))
	expect("after removal", 0)
}

func TestRoomFollowsConstraints(t *testing.T) {
	d := connect(t, newInstallation())
	on := func(field orchestrators.NodeField, key string, operator orchestrators.Operator, value string) orchestrators.Constraint {
		return orchestrators.Constraint{Field: field, Key: key, Operator: operator, Value: value}
	}
	for _, c := range []struct {
		constraints []orchestrators.Constraint
		nodes       int
	}{
		{nil, 2},
		{[]orchestrators.Constraint{on(orchestrators.NodeLabel, "zone", "==", "b")}, 1},
		{[]orchestrators.Constraint{on(orchestrators.NodeLabel, "zone", "regexp", "^[c-z]")}, 0},
		{[]orchestrators.Constraint{on(orchestrators.NodeDatacenter, "", "==", "dc1"), on(orchestrators.NodeDatacenter, "", "==", "dc2")}, 2},
		{[]orchestrators.Constraint{on(orchestrators.NodeDatacenter, "", "!=", "dc1")}, 1},
		{[]orchestrators.Constraint{on(orchestrators.NodePool, "", "==", "default"), on(orchestrators.NodeOS, "", "==", "linux")}, 2},
		{[]orchestrators.Constraint{on(orchestrators.NodePool, "", "!=", "gpu")}, 2},
		{[]orchestrators.Constraint{on(orchestrators.NodePool, "", "!=", "default")}, 0},
		{[]orchestrators.Constraint{on(orchestrators.NodePool, "", "==", "gpu")}, 0},
		{[]orchestrators.Constraint{on(orchestrators.NodeAttribute, "nomad.version", "version", ">= 1.6")}, 2},
	} {
		rooms, err := d.Room(t.Context(), orchestrators.WorkloadSpec{Constraints: c.constraints})
		if err != nil || len(rooms) != c.nodes {
			t.Errorf("%+v: got %d nodes and %v, want %d", c.constraints, len(rooms), err, c.nodes)
		}
	}
}

func TestPlatformsLimitRoomAndPlacement(t *testing.T) {
	d := connect(t, newInstallation())
	here, other := orchestrators.Platform{OS: "linux", Arch: runtime.GOARCH}, orchestrators.Platform{OS: "linux", Arch: "arm64"}
	if here == other {
		other.Arch = "amd64"
	}
	for i, c := range []struct {
		platforms []orchestrators.Platform
		nodes     int
	}{
		{[]orchestrators.Platform{other}, 0},
		{[]orchestrators.Platform{{OS: "windows", Arch: here.Arch}, other}, 0},
		{[]orchestrators.Platform{{OS: "windows", Arch: here.Arch}}, 0},
		{[]orchestrators.Platform{{OS: "windows", Arch: here.Arch}, other, here}, 2},
	} {
		spec := functionSpec(t, orchestrators.WorkloadID("platforms"+strconv.Itoa(i)+"-aaaaaa"))
		spec.Platforms = c.platforms
		if rooms := must.Value(d.Room(t.Context(), spec)); len(rooms) != c.nodes {
			t.Errorf("%v: room on %d nodes, want %d", c.platforms, len(rooms), c.nodes)
		}
		must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
		if c.nodes > 0 {
			await(t, d, spec.ID, running(1))
		} else if w := await(t, d, spec.ID, func(w orchestrators.Workload) bool { return w.Unplaced != nil }); w.Unplaced.Kind != orchestrators.NoNode || len(w.Replicas) > 0 {
			t.Errorf("%v: got %+v and replicas %+v", c.platforms, w.Unplaced, w.Replicas)
		}
	}
}

func TestJobAcrossPoolsRuns(t *testing.T) {
	d := connect(t, newInstallation())
	spec := functionSpec(t, "pools-aaaaaa")
	spec.Constraints = []orchestrators.Constraint{{Field: orchestrators.NodePool, Operator: orchestrators.NotEqual, Value: "gpu"}}
	must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	await(t, d, spec.ID, running(1))
}

// Room evaluates constraints itself, so it must agree with the scheduler, which a dry run asks.
func TestOperatorsAgreeWithTheScheduler(t *testing.T) {
	d := connect(t, newInstallation())
	node := must.Value(d.listNodes(t.Context()))[0]
	setMeta := func(value func(operatorCase) *string) {
		meta := make(map[string]*string)
		for i, c := range operatorCases {
			meta["case"+strconv.Itoa(i)] = value(c)
		}
		must.Value(d.writes.Nodes().Meta().Apply(&api.NodeMetaApplyRequest{NodeID: node.ID, Meta: meta}, nil))
	}
	setMeta(func(c operatorCase) *string { return c.have })
	t.Cleanup(func() { setMeta(func(operatorCase) *string { return nil }) })
	for deadline := time.Now().Add(time.Minute); must.Value(get[*api.Node](t.Context(), d.reads, "/v1/node/"+node.ID, nil)).Meta["case0"] == ""; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the server has not heard of the node's meta")
		}
	}
	spec := functionSpec(t, "operators-aaaaaa")
	for i, c := range operatorCases {
		spec.Constraints = []orchestrators.Constraint{
			{Field: orchestrators.NodeID, Operator: orchestrators.Equal, Value: node.ID},
			{Field: orchestrators.NodeLabel, Key: "case" + strconv.Itoa(i), Operator: c.operator, Value: c.want},
		}
		plan, _, err := d.writes.Jobs().Plan(d.job(spec, size{memoryMB: minMemoryMB, mhz: 1}, 1), false, nil)
		must.OK(t, err)
		if placed := len(plan.FailedTGAllocs) == 0; placed != c.met {
			t.Errorf("%s: the scheduler says %v", c, placed)
		}
	}
}

func TestAccess(t *testing.T) {
	admin := connect(t, newInstallation())
	// examine returns what a token with these rules is told.
	examine := func(t *testing.T, rules string) (orchestrators.Finding, error) {
		policy := &api.ACLPolicy{Name: admin.config.Installation, Rules: rules}
		must.Value(admin.writes.ACLPolicies().Upsert(policy, nil))
		token, _, err := admin.writes.ACLTokens().Create(&api.ACLToken{Type: "client", Policies: []string{policy.Name}}, nil)
		must.OK(t, err)
		t.Cleanup(func() {
			must.Value(admin.writes.ACLTokens().Delete(token.AccessorID, nil))
			must.Value(admin.writes.ACLPolicies().Delete(policy.Name, nil))
		})
		t.Setenv("NOMAD_TOKEN", token.SecretID)
		d := must.Value(New(admin.config))
		_, err = d.Connect(t.Context())
		return d.Examine(t.Context())[1], err
	}
	enough := `node { policy = "read" }
namespace "` + admin.namespace + `" {
  capabilities = ["list-jobs", "read-job", "submit-job", "read-fs"]
  variables {
    path "` + admin.variablePrefix() + `*" { capabilities = ["read", "write", "destroy"] }
    path "nomad/jobs/` + admin.jobPrefix() + `*" { capabilities = ["read", "write", "destroy"] }
  }
}`
	for name, c := range map[string]struct {
		without, lacks string
		connects       bool
	}{
		"enough":     {"nothing", "", true},
		"no nodes":   {`node { policy = "read" }`, "node:read", false},
		"no read":    {`"read", `, "read on the variables", false},
		"no destroy": {`, "destroy"`, "destroy on the variables", true},
		"no submit":  {`"submit-job", `, "submit-job", true},
	} {
		t.Run(name, func(t *testing.T) {
			finding, err := examine(t, strings.ReplaceAll(enough, c.without, ""))
			if c.connects && err != nil || !c.connects && !errors.Is(err, orchestrators.ErrInvalid) {
				t.Errorf("Connect: %v", err)
			}
			if (finding.Severity == orchestrators.SeverityOK) != (c.lacks == "") || !strings.Contains(finding.Detail, c.lacks) {
				t.Errorf("Examine: %+v", finding)
			}
		})
	}

	t.Run("missing namespace", func(t *testing.T) {
		t.Setenv("NOMAD_NAMESPACE", "absent")
		if _, err := must.Value(New(admin.config)).Connect(t.Context()); !errors.Is(err, orchestrators.ErrInvalid) || !strings.Contains(err.Error(), "namespace apply absent") {
			t.Errorf("Connect: %v", err)
		}
	})
}
