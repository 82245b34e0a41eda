//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

func concurrency(calls int) harness.Option {
	return harness.Annotation("com.openfaas.async.concurrency", strconv.Itoa(calls))
}

// ledger holds the calls that got 202.
type ledger struct {
	receiver *harness.Receiver

	sent     atomic.Int64
	mu       sync.Mutex
	accepted map[string]bool
}

func newLedger(receiver *harness.Receiver) *ledger {
	return &ledger{receiver: receiver, accepted: map[string]bool{}}
}

// submit tries once, with an ID of its own. It may be called from any goroutine.
func (l *ledger) submit(t *testing.T, fn *harness.Function, route string) error {
	id := "call-" + strconv.FormatInt(l.sent.Add(1), 10)
	request := fn.AsyncRequest(t, route, id, l.receiver.URL())
	request.Header.Set("X-Call-Id", id)
	reply, err := fn.Client.Try(request)
	if err != nil {
		return err
	} else if reply.Status != http.StatusAccepted {
		return errors.New(reply.String())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accepted[id] = true
	return nil
}

func (l *ledger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.accepted)
}

// waitForCallbacks wants one for each call that got 202, with the function's own answer.
func (l *ledger) waitForCallbacks(t *testing.T) (repeated int) {
	t.Helper()
	harness.Eventually(t, harness.Patience, "every callback", func() error {
		missing := maps.Clone(l.accepted)
		repeated = 0
		for _, callback := range l.receiver.Received(t) {
			id := callback.Header.Get("X-Call-Id")
			if status := callback.Header.Get("X-Function-Status"); status != "200" {
				t.Fatalf("%s was called back with status %s: %s", id, status, callback.Body)
			}
			if l.accepted[id] && !missing[id] {
				repeated++
			}
			delete(missing, id)
		}
		if len(missing) > 0 {
			return fmt.Errorf("%d of %d have not come, such as %s", len(missing), len(l.accepted), slices.Min(slices.Collect(maps.Keys(missing))))
		}
		return nil
	})
	return repeated
}

func queueState(t *testing.T, client *harness.Client) report.Queue {
	return harness.Decode[api.AsyncList](t, client.Get(t, "/system/function/"+api.AsyncCalls+"?limit=0")).Queue
}

func TestTenThousandAsyncCallsSurviveKillsOfEveryPart(t *testing.T) {
	const total, callers, route = 10_000, 8, "/sleep?for=100ms"
	installation, queue := cluster.NewInstallation(t), cluster.StartQueue(t)
	first, second := cluster.StartProvider(t, installation, queue.Setting), cluster.StartProvider(t, installation, queue.Setting)
	calls := newLedger(first.DeployReceiver(t))
	fn := first.DeployReady(t, harness.Replicas(1), concurrency(64), harness.Abrupt)

	killReplica := func() {
		fn.WaitSettled(t)
		fn.WaitContainers(t, 1)[0].Signal(t, "SIGKILL")
	}
	faults := []func(){
		func() { queue.Kill(t); queue.Start(t) },
		func() { first.Kill(t); first.Start(t) },
		killReplica,
		func() { second.Kill(t); second.Start(t) },
		func() { fn.Update(t, harness.Version("2")); fn.WaitReplaced(t) },
		func() {
			killReplica()
			queue.Kill(t)
			first.Kill(t)
			second.Kill(t)
			first.Start(t)
			second.Start(t)
			queue.Start(t)
		},
		func() { queue.Kill(t); queue.Start(t) },
	}

	// Each fault strikes half-way through its share of the calls, while the callers are at work.
	start, share := time.Now(), total/len(faults)
	var allowed, taken atomic.Int64
	var submitting sync.WaitGroup
	t.Cleanup(submitting.Wait)
	for range callers {
		submitting.Go(func() {
			for n := taken.Add(1); n <= total && t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
				provider := []*harness.Provider{first, second}[calls.sent.Load()%2]
				if n <= allowed.Load() && calls.submit(t, fn.Via(provider.Client), route) == nil {
					n = taken.Add(1)
				}
			}
		})
	}
	waitAccepted := func(want int) {
		harness.Eventually(t, harness.Patience, "calls to be accepted", func() error {
			if got := calls.count(); got < want {
				return fmt.Errorf("%d of %d are", got, want)
			}
			return nil
		})
	}
	for i, fault := range faults {
		allowed.Store(int64((i + 1) * share))
		waitAccepted(i*share + share/2)
		fault()
	}
	allowed.Store(total)
	waitAccepted(total)
	submitting.Wait()

	repeated := calls.waitForCallbacks(t)
	t.Logf("%d calls got 202 and were called back in %s, %d of them twice; %d tries got no 202", total, since(start), repeated, calls.sent.Load()-total)
	harness.Eventually(t, harness.Patience, "the queue to be empty", func() error {
		if state := queueState(t, first.Client); state.Problem != "" || state.Waiting+state.Running+state.Callbacks+state.Failed > 0 {
			return fmt.Errorf("it has %+v", state)
		}
		return nil
	})
}

// backlog keeps calls waiting in the shipped queue, by running one a second.
type backlog struct {
	*ledger
	fn *harness.Function
}

func newBacklog(t *testing.T) backlog {
	receiver := cluster.Gateway.DeployReceiver(t)
	return backlog{newLedger(receiver), cluster.Gateway.DeployReady(t, harness.Replicas(1), concurrency(1), cluster.On(cluster.Main), harness.Abrupt)}
}

// add submits 200 more, and logs the longest wait for a 202.
func (b backlog) add(t *testing.T, when string) {
	t.Helper()
	var longest time.Duration
	for range 200 {
		start := time.Now()
		harness.Eventually(t, harness.Patience, "a 202 "+when, func() error { return b.submit(t, b.fn, "/sleep?for=1s") })
		longest = max(longest, since(start))
	}
	t.Logf("%s, the longest wait for a 202 was %s", when, longest)
}

func (b backlog) finish(t *testing.T) {
	t.Helper()
	if early := len(b.receiver.Received(t)); early >= 200 {
		t.Errorf("%d calls have run, so the first ones did not wait through every step", early)
	}
	b.fn.Update(t, concurrency(200))
	repeated := b.waitForCallbacks(t)
	t.Logf("%d calls were called back, %d of them twice", b.count(), repeated)
}

func TestShippedQueueKeepsItsCallsThroughAKillAnUpgradeAndARedeploy(t *testing.T) {
	calls := newBacklog(t)
	calls.add(t, "at first")
	cluster.KillQueue(t, 1)
	calls.add(t, "after kill -9")
	cluster.UpgradeProvider(t, "upgraded-"+harness.UniqueName(t))
	calls.add(t, "after an upgrade")
	cluster.Uninstall(t)
	cluster.Install(t)
	calls.add(t, "after a redeploy")
	calls.finish(t)
}

func waitForThreeReplicas(t *testing.T) {
	t.Helper()
	harness.Eventually(t, harness.Patience, "three replicas", func() error {
		if state := queueState(t, cluster.Gateway); state.Problem != "" || state.Replicas != 3 {
			return fmt.Errorf("the queue is %+v", state)
		}
		return nil
	})
}

func TestShippedQueueBecomesThreeReplicasAndLosesOne(t *testing.T) {
	calls := newBacklog(t)
	calls.add(t, "with one replica")
	start := time.Now()
	cluster.ReplicateQueue(t)
	waitForThreeReplicas(t)
	t.Logf("the step took %s", since(start))
	calls.add(t, "with three")

	// The first replica held the calls, and one of the three leads each stream.
	for _, replica := range []int{1, 2} {
		cluster.KillQueue(t, replica)
		calls.add(t, fmt.Sprintf("after kill -9 of replica %d", replica))
		time.Sleep(10 * time.Second) // for it to be back
	}
	cluster.Second.Kill(t)
	calls.add(t, "with the node of replica 3 down")
	calls.finish(t)
}

func TestATenMinuteAsyncCallRunsOnceWithTwoProviders(t *testing.T) {
	const length = 10 * time.Minute
	installation, queue := cluster.NewInstallation(t), cluster.StartQueue(t)
	first, second := cluster.StartProvider(t, installation, queue.Setting), cluster.StartProvider(t, installation, queue.Setting)
	calls := newLedger(first.DeployReceiver(t))
	fn := first.DeployReady(t, harness.Replicas(1), harness.Env("write_timeout", "15m"), harness.Abrupt)
	before := fn.Info(t, "/stats").Handled
	for _, provider := range []*harness.Provider{first, second} {
		must.OK(t, calls.submit(t, fn.Via(provider.Client), "/sleep?for="+length.String()))
	}
	time.Sleep(length)
	repeated := calls.waitForCallbacks(t)
	if runs := fn.Info(t, "/stats").Handled - before; runs != 2 || repeated != 0 {
		t.Errorf("2 calls ran %d times, and %d callbacks came twice", runs, repeated)
	}
}
