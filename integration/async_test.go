//go:build integration

package integration

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

const asyncCalls = "/system/function/" + api.AsyncCalls

func waitForCall(t *testing.T, client *harness.Client, id string, state report.CallState) (call report.Call) {
	t.Helper()
	harness.Eventually(t, harness.Patience, "the call to be "+string(state), func() error {
		if call = harness.Decode[report.Call](t, client.Get(t, asyncCalls+"?id="+id).Want(t, http.StatusOK)); call.State != state {
			return fmt.Errorf("it is %+v", call)
		}
		return nil
	})
	return call
}

func asyncConcurrency(n string) harness.Option {
	return harness.Annotation("com.openfaas.async.concurrency", n)
}

func TestAsyncCallWakesAFunctionAndIsCalledBack(t *testing.T) {
	t.Parallel()
	fn, receiver := cluster.Gateway.Deploy(t, harness.SleepsAfter("2s"), harness.Abrupt), cluster.Gateway.DeployReceiver(t)
	fn.WaitAsleep(t)
	body := strings.Repeat("0123456789abcdef", 8<<20/16)
	id := fn.Submit(t, "/stream", body, receiver.URL())
	callback := receiver.Wait(t, 1)[0]
	if got := callback.Header; string(callback.Body) != body || got.Get("X-Call-Id") != id || got.Get("X-Function-Status") != "200" || got.Get("X-Retry") != "0" {
		t.Errorf("the callback has %d bytes and %v", len(callback.Body), got)
	}
	waitForCall(t, cluster.Gateway, id, report.CallDone)
	fn.WaitAsleep(t)

	direct, path := cluster.Provider(t), "/async-function/"+fn.Name
	direct.Do(t, http.MethodPost, path, "").Want(t, http.StatusAccepted)
	direct.Do(t, http.MethodPost, path+"-other", "").Want(t, http.StatusNotFound)
	direct.Do(t, http.MethodGet, path, "").Want(t, http.StatusMethodNotAllowed)
	direct.Do(t, http.MethodPost, path, body+"x").Want(t, http.StatusRequestEntityTooLarge)
}

func TestAsyncCallFailsAndIsRetriedAndCancelled(t *testing.T) {
	t.Parallel()
	gateway := cluster.Gateway
	fn := gateway.DeployReady(t, harness.Abrupt,
		harness.Annotation("com.openfaas.retry.attempts", "2"), harness.Annotation("com.openfaas.retry.min_wait", "200ms"))
	request := fn.AsyncRequest(t, "/echo?status=500", "the-body", "")
	request.Header.Set("X-Token", "the-token")
	id := gateway.Send(t, request).Want(t, http.StatusAccepted).Header.Get("X-Call-Id")
	waitForCall(t, gateway, id, report.CallFailed)
	for _, query := range []string{"?id=" + id, "?function=" + fn.Name} {
		if text := string(gateway.Get(t, asyncCalls+query).Want(t, http.StatusOK, id, "got status 500").Body); strings.Contains(text, "the-token") {
			t.Errorf("a header is shown unasked: %s", text)
		}
	}
	gateway.Get(t, asyncCalls+"?content=1&id="+id).Want(t, http.StatusOK, "the-token")

	change := func(change api.AsyncChange) harness.Reply {
		return gateway.DoJSON(t, http.MethodPut, "/system/functions", map[string]api.AsyncChange{"async": change})
	}
	change(api.AsyncChange{Retry: id, Cancel: id}).Want(t, http.StatusBadRequest)
	change(api.AsyncChange{Retry: id}).Want(t, http.StatusAccepted)
	if call := waitForCall(t, gateway, id, report.CallFailed); len(call.Attempts) != 4 {
		t.Errorf("after a retry: %+v", call)
	}
	change(api.AsyncChange{Cancel: id}).Want(t, http.StatusAccepted)
	waitForCall(t, gateway, id, report.CallCancelled)

	running := fn.Submit(t, "/sleep?for=5m", "", "")
	// The replica is asked, since a status counts only one provider's calls and any may deliver this.
	waitAtReplica := func(calls int) {
		harness.Eventually(t, harness.Patience, fmt.Sprint(calls, " calls at the replica"), func() error {
			if got := fn.Info(t, "/stats").InFlight; got != calls {
				return fmt.Errorf("it has %d", got)
			}
			return nil
		})
	}
	waitAtReplica(1)
	cluster.Provider(t).Do(t, http.MethodDelete, "/async-function/"+running, "").Want(t, http.StatusUnauthorized)
	cluster.Provider(t).Cancel(t, running).Want(t, http.StatusAccepted)
	cluster.Provider(t).Cancel(t, "no-such-call").Want(t, http.StatusNotFound)
	waitAtReplica(0)
}

func TestAsyncBacklogScalesUpAndFailsWithItsFunction(t *testing.T) {
	t.Parallel()
	for _, metric := range []string{"queue", "rps"} {
		t.Run(metric, func(t *testing.T) {
			t.Parallel()
			fn := cluster.Gateway.DeployReady(t, harness.Abrupt, asyncConcurrency("3"),
				harness.Scaling("type", metric), harness.Scaling("target", "6"), harness.Scaling("target-proportion", "1"))
			var last string
			for range 12 {
				last = fn.Submit(t, "/sleep?for=5m", "", "")
			}
			fn.WaitAvailable(t, 2)
			if got := harness.Decode[api.FunctionStatus](t, cluster.Gateway.Get(t, fn.StatusPath())).Async; got.Waiting != 9 || got.Running != 3 || got.Oldest.IsZero() {
				t.Errorf("the status has %+v", got)
			}
			running := harness.Decode[api.AsyncList](t, cluster.Gateway.Get(t, asyncCalls+"?state=running&function="+fn.Name)).Calls
			fn.Delete(t)
			// A provider that has yet to hear of that would deliver the next calls once these end.
			for _, provider := range shippedProviders() {
				harness.Eventually(t, harness.Patience, "the function to be gone", func() error {
					if answer := provider.Get(t, fn.StatusPath()); answer.Status != http.StatusNotFound {
						return errors.New(answer.String())
					}
					return nil
				})
			}
			for _, call := range running {
				cluster.Provider(t).Cancel(t, call.ID).Want(t, http.StatusAccepted)
			}
			if call := waitForCall(t, cluster.Gateway, last, report.CallFailed); call.Reason != "the function was deleted" {
				t.Errorf("the call is %+v", call)
			}
		})
	}
}

func TestAsyncCallsSurviveAStopAndAKill(t *testing.T) {
	t.Parallel()
	queue, installation := cluster.StartQueue(t), cluster.NewInstallation(t)
	first := cluster.StartProvider(t, installation, queue.Setting)
	fn, receiver := first.DeployReady(t, harness.Replicas(1), harness.Abrupt, asyncConcurrency("1")), first.DeployReceiver(t)
	finished, killed := fn.Submit(t, "/sleep?for=4s", "", receiver.URL()), fn.Submit(t, "/sleep?for=4s", "", receiver.URL())
	fn.WaitInFlight(t, 1)
	if code := first.Stop(t); code != 0 {
		t.Errorf("SIGTERM ended the provider with code %d", code)
	}

	second := cluster.StartProvider(t, installation, queue.Setting)
	fn.Via(second.Client).WaitInFlight(t, 1)
	queue.Kill(t)
	second.Do(t, http.MethodPost, "/async-function/"+fn.Name, "").Want(t, http.StatusServiceUnavailable)
	second.Kill(t)
	first.Start(t)
	fn.Call(t, "/stats").Want(t, http.StatusOK)
	queue.Start(t)

	counts := map[string]int{}
	harness.Eventually(t, harness.Patience, "both callbacks", func() error {
		clear(counts)
		for _, callback := range receiver.Received(t) {
			counts[callback.Header.Get("X-Call-Id")+" "+callback.Header.Get("X-Function-Status")]++
		}
		if counts[finished+" 200"] == 0 || counts[killed+" 200"] == 0 {
			return fmt.Errorf("there are %v", counts)
		}
		return nil
	})
	if info := fn.Info(t, "/stats"); info.Handled > 3 {
		t.Errorf("only the killed call may run again: %+v", info)
	}
}
