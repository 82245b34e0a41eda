//go:build integration

package integration

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func twoProviders(t *testing.T) (first, second *harness.Provider) {
	installation := cluster.NewInstallation(t)
	return cluster.StartProvider(t, installation), cluster.StartProvider(t, installation)
}

// Behind the mesh or a load balancer, each request of a script may go to another provider.
func TestEachWriteBuildsOnTheLastAtAnotherProvider(t *testing.T) {
	t.Parallel()
	first, second := twoProviders(t)
	for round := range 3 {
		namespace := fmt.Sprint("team-", round)
		first.DoJSON(t, http.MethodPost, "/system/namespace/", types.FunctionNamespace{Name: namespace}).Want(t, http.StatusAccepted)
		second.DoJSON(t, http.MethodPost, "/system/secrets", types.Secret{Name: "key", Namespace: namespace, Value: "value"}).Want(t, http.StatusAccepted)
		fn := first.Deploy(t, harness.Namespace(namespace), harness.Secrets("key"), harness.Abrupt)
		fn.Via(second.Client).WantSecret(t, "key", "value")
		fn.Update(t, harness.Version("2"))
		fn.Via(second.Client).Scale(t, 2)
		fn.Delete(t)
		fn.Via(second.Client).Create(t)
		fn.Delete(t)
	}
}

func TestProviderRespectsTheCallsOfAnother(t *testing.T) {
	t.Parallel()
	busy, idle := twoProviders(t)
	fn := idle.Deploy(t, harness.SleepsAfter("1s"), harness.Abrupt)
	called := fn.Via(busy.Client)
	called.Call(t, "/").Want(t, http.StatusOK)

	call := called.StartCall(t, "/sleep?for=10s")
	called.WaitInFlight(t, 1)
	wantSteady(t, fn, 1, 3*time.Second)
	fn.Update(t, harness.Version("2"))
	(<-call).Want(t, http.StatusOK)
	called.WaitSettled(t)
	called.WantVersion(t, "2")
	fn.WaitAsleep(t)
}

func TestProvidersDivideMaxInflight(t *testing.T) {
	t.Parallel()
	first, second := twoProviders(t)
	one := first.DeployReady(t, harness.Replicas(1), harness.Env("max_inflight", "4"), harness.Abrupt)
	other := one.Via(second.Client)
	options := harness.LoadOptions{Callers: 6, Route: "/sleep?for=300ms"}
	loads := []*harness.Load{one.StartLoad(t, options), other.StartLoad(t, options)}
	for _, fn := range []*harness.Function{one, other} {
		fn.WaitFor(t, "to keep to its half", func(s harness.Status) bool { return s.InFlight == 2 && s.Held == 4 })
	}
	for _, load := range loads {
		load.Stop().WantNoFailure(t)
	}
}

func TestSurvivorFinishesTheRolloutOfAKilledProvider(t *testing.T) {
	t.Parallel()
	killed, survivor := twoProviders(t)
	fn := survivor.DeployReady(t, harness.Replicas(1), harness.Abrupt)
	load := fn.StartLoad(t, harness.LoadOptions{})
	fn.Via(killed.Client).Update(t, harness.Version("2"), harness.Env("listen_delay", "2s"))
	killed.Kill(t)
	fn.WaitFor(t, "to show the update", func(s harness.Status) bool { return s.Revision == 2 })
	fn.WaitReplaced(t)
	load.Stop().WantNoFailure(t)
	fn.WantVersion(t, "2")
}

func TestSIGTERMFailsReadinessAndFinishesCalls(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t), "shutdown_timeout=20s")
	awake := provider.Deploy(t, harness.Abrupt)
	sleeping := asleep(t, provider.Client, harness.Env("listen_delay", "2s"))
	running, endless := awake.StartCall(t, "/sleep?for=4s"), awake.StartCall(t, "/sleep?for=3m")
	awake.WaitInFlight(t, 2)
	held := sleeping.StartCall(t, "/")
	sleeping.WaitFor(t, "to hold a call", func(s harness.Status) bool { return s.Held == 1 })

	provider.Signal(t, "SIGTERM")
	harness.Eventually(t, harness.Patience, "readiness to fail", func() error {
		answer, err := provider.Fetch(t, provider.MetricsURL+"/healthz")
		must.OK(t, err)
		if answer.Status != http.StatusServiceUnavailable {
			return errors.New(answer.String())
		}
		return nil
	})
	(<-running).Want(t, http.StatusOK)
	(<-held).Want(t, http.StatusOK)
	if code, cut := provider.Wait(t), <-endless; code != 0 || cut.Err == nil {
		t.Errorf("at the deadline it exited with code %d, and the endless call got %s", code, cut.Reply)
	}
}

func TestChangesByHandArePutRightAndLogged(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t))
	fn := provider.DeployReady(t, harness.Replicas(2))
	for _, c := range []struct {
		logged string
		meddle func(harness.Workload)
	}{
		{"more replicas than it was given", func(w harness.Workload) { cluster.ScaleByHand(t, w, 3) }},
		{"scaled down by hand", func(w harness.Workload) { cluster.ScaleByHand(t, w, 1) }},
		{"removed by hand", func(w harness.Workload) { cluster.RemoveByHand(t, w) }},
	} {
		load := fn.StartLoad(t, harness.LoadOptions{})
		c.meddle(fn.Workloads(t)[0])
		harness.Eventually(t, harness.Patience, "a log line with "+c.logged, func() error {
			if log, now := provider.Logs(), fn.Workloads(t); !strings.Contains(log, c.logged) || len(now) != 1 || now[0].Count != 2 {
				return errors.New(log)
			}
			return nil
		})
		fn.WaitReplaced(t)
		load.Stop().WantNoFailure(t)
	}
}

func TestRecordsThatCannotBeOpenedAffectNoOtherFunction(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	driver := cluster.Driver(t, installation)
	stored := map[string]orchestrators.Record{}
	for name, data := range map[string]string{"newer": "999\nfrom a later release", "damaged": "1\nnot gzip"} {
		key := "function-" + record.Handle(spec.ID{Name: name, Namespace: spec.DefaultNamespace})
		var err error
		stored[name], err = driver.PutRecord(t.Context(), orchestrators.Record{Key: orchestrators.RecordKey(key), Data: []byte(data)})
		must.OK(t, err)
	}

	provider := cluster.StartProvider(t, installation)
	provider.Deploy(t, harness.Abrupt).Call(t, "/").Want(t, http.StatusOK)
	for name, reason := range map[string]string{"newer": "upgrade faas-caravan", "damaged": "it is damaged"} {
		fn := provider.NewFunction(t, harness.Name(name))
		provider.DoJSON(t, http.MethodPost, "/system/functions", fn.Spec).Want(t, http.StatusServiceUnavailable, reason)
		if now, err := driver.GetRecord(t.Context(), stored[name].Key); now.Version != stored[name].Version || !strings.Contains(provider.Logs(), reason) {
			t.Errorf("the %s record is now %+v (error: %v), or the log does not say why it is left", name, now, err)
		}
	}
}
