//go:build chaos

package chaos

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

// throughGateway is the route at which a function calls another.
func throughGateway(callee *harness.Function) string {
	return harness.Fetching("http://gateway:8080" + callee.Path("/"))
}

func tryCall(t *testing.T, fn *harness.Function, route string, status int) error {
	reply, err := fn.Client.Fetch(t, fn.Client.URL+fn.Path(route))
	if err == nil && reply.Status != status {
		return errors.New(reply.String())
	}
	return err
}

// impatient reaches one node. A function's call on a connection to a lost node hangs until its own caller leaves.
func impatient(node *harness.Node) *harness.Client {
	client := cluster.At(node)
	client.HTTP.Timeout = 6 * time.Second
	return client
}

// wantAsync has the caller submit a call under each name of the gateway, and waits until both have run.
func wantAsync(t *testing.T, caller *harness.Function, receiver *harness.Receiver) {
	t.Helper()
	before := len(receiver.Received(t))
	for _, host := range []string{"gateway", "gateway.openfaas"} {
		harness.Eventually(t, harness.Patience, "an async call at "+host, func() error {
			return tryCall(t, caller, harness.Submitting("http://"+host+":8080"+receiver.Path("/callback")), http.StatusAccepted)
		})
	}
	receiver.Wait(t, before+2)
}

func TestMovingToStandaloneAndBackKeepsEverything(t *testing.T) {
	cluster.ReinstallAfter(t)
	secret := cluster.Gateway.NewSecret(t, "kept")
	callee := cluster.Gateway.Deploy(t, harness.Replicas(1), harness.Secrets(secret), harness.Abrupt)
	caller := cluster.Gateway.Deploy(t, harness.Replicas(1), cluster.On(cluster.Second), harness.Abrupt)
	sleeper := cluster.Provider(t).DeployReady(t, harness.Replicas(1), harness.Abrupt)
	sleeper.Scale(t, 0)
	sleeper = sleeper.Via(cluster.Gateway)
	// It never starts, so its async call stays in the queue.
	stuck := cluster.Gateway.Deploy(t, harness.Constraints("zone=nowhere"))
	queued := stuck.Submit(t, "/", "", "")
	callee.WaitSettled(t)
	caller.WaitSettled(t)
	sleeper.WaitAsleep(t)

	for _, step := range []string{"there", "back"} {
		workload, containers := caller.Workloads(t)[0].Name, caller.ContainerIDs(t)
		load := callee.StartLoad(t, harness.LoadOptions{Callers: 1})
		cluster.Move(t, "PROMETHEUS=no")
		result := load.Stop()
		gap := result.LastFailedAt.Sub(result.FirstFailedAt)
		t.Logf("%s: %d calls failed within %s; the slowest took %s", step, result.Failed, gap.Round(100*time.Millisecond), result.Worst.Round(time.Millisecond))
		if gap > 30*time.Second {
			t.Errorf("port 8080 was slow to change hands: %q", result.FirstFailures)
		}

		// Only on Nomad does the name gateway get another address inside functions.
		if cluster.Orchestrator == harness.Swarm {
			caller.WantContainers(t, containers)
		} else {
			harness.Eventually(t, harness.Patience, "the caller to roll out", func() error {
				if slices.ContainsFunc(caller.Workloads(t), func(w harness.Workload) bool { return w.Name == workload }) {
					return errors.New("it still has " + workload)
				}
				return nil
			})
		}
		caller.Call(t, throughGateway(callee)).Want(t, http.StatusOK)
		callee.WantSecret(t, secret, "kept")
		harness.Eventually(t, harness.Patience, "the queued call", func() error {
			if reply := cluster.Gateway.Get(t, "/system/function/_async?id="+queued); reply.Status != http.StatusOK {
				return errors.New(reply.String())
			}
			return nil
		})
		if cluster.Standalone {
			wantOnlyProvidersAndTheQueue(t)
		}
	}
	sleeper.Call(t, throughGateway(callee)).Want(t, http.StatusOK)
}

func wantOnlyProvidersAndTheQueue(t *testing.T) {
	t.Helper()
	harness.Eventually(t, harness.Patience, "the gateway and Prometheus to go", func() error {
		if left := cluster.Main.Exec(t, "docker", "ps", "--format", "{{.Names}}", "-f", "name=^(openfaas_)?(gateway|prometheus)"); left != "" {
			return errors.New("left: " + left)
		}
		return nil
	})
}

// Swarm keeps a lost node's provider under the name gateway until its nodes have agreed that it is gone.
const noticeLimit = 20 * time.Second

func TestStandaloneOutlivesAnyOneNode(t *testing.T) {
	cluster.ReinstallAfter(t)
	spare := cluster.AddSpare(t)
	cluster.Standalone = true
	cluster.Install(t, cluster.UseTLS(t), "QUEUE_REPLICAS=3", "PROMETHEUS=no")
	nodes, providers := []*harness.Node{cluster.Main, cluster.Second, spare}, []*harness.Node{cluster.Main, cluster.Second}

	// Each node has a function that both calls and is called.
	functions := map[*harness.Node]*harness.Function{}
	for _, node := range nodes {
		functions[node] = cluster.Gateway.Deploy(t, cluster.On(node), harness.Replicas(1), harness.Abrupt)
	}

	t.Run("functions get calls and never the API", func(t *testing.T) {
		for _, fn := range functions {
			fn.WaitSettled(t)
			fn.Call(t, throughGateway(fn)).Want(t, http.StatusOK)
			fn.Call(t, harness.Fetching("http://gateway:8080/system/functions")).Want(t, http.StatusForbidden, "TLS")
			wantAsync(t, fn, &harness.Receiver{Function: fn})
		}
	})

	for _, lost := range nodes {
		t.Run(lost.Name, func(t *testing.T) {
			isLost := func(node *harness.Node) bool { return node == lost }
			left, serving := slices.DeleteFunc(slices.Clone(nodes), isLost), slices.DeleteFunc(slices.Clone(providers), isLost)
			door := impatient(serving[0])
			first, second := functions[left[0]].Via(door), functions[left[1]].Via(door)
			var outside []*harness.Load
			for _, node := range serving {
				outside = append(outside, second.Via(cluster.At(node)).StartLoad(t, harness.LoadOptions{Route: "/sleep?for=100ms"}))
			}
			// More callers than a function keeps idle connections for, so that it goes on making new ones.
			calling := func(callee *harness.Function) harness.LoadOptions {
				return harness.LoadOptions{Route: harness.Fetching("http://gateway:8080" + callee.Path("/sleep?for=50ms")), Callers: 8, Pause: 300 * time.Millisecond}
			}
			inside := []*harness.Load{first.StartLoad(t, calling(second)), second.StartLoad(t, calling(first))}
			time.Sleep(time.Second)
			struck := time.Now()
			start := lost.Vanish(t)

			wantAsync(t, second, &harness.Receiver{Function: first})
			t.Logf("async calls from a function had run after %s", since(struck))
			harness.Eventually(t, harness.Patience, "a write", func() error {
				if reply := cluster.At(serving[0]).Secret(t, http.MethodPost, harness.UniqueName(t), "value"); reply.Status != http.StatusAccepted {
					return errors.New(reply.String())
				}
				return nil
			})
			time.Sleep(time.Until(struck.Add(noticeLimit + 5*time.Second)))
			for _, load := range outside {
				load.Stop().WantNoFailure(t)
			}
			for i, load := range inside {
				result := load.Stop()
				t.Logf("from %s: %d of %d calls failed, the last of them sent after %s; the slowest took %s", left[i].Name,
					result.Failed, result.Calls, max(result.LastFailedAt.Sub(struck), 0).Round(100*time.Millisecond), result.Worst.Round(time.Millisecond))
				// A relay prefers the provider of its own client.
				hasOwn := cluster.Orchestrator == harness.Nomad && left[i] != spare
				if result.LastFailedAt.After(struck.Add(noticeLimit)) || hasOwn && result.Failed > 0 {
					t.Errorf("the node was killed at %s, and the failures are %q", struck.UTC(), result.FirstFailures)
				}
			}

			start()
			for _, node := range providers {
				harness.Eventually(t, harness.Patience, "a call through "+node.Name+" from "+lost.Name, func() error {
					return tryCall(t, functions[lost].Via(impatient(node)), throughGateway(first), http.StatusOK)
				})
			}
			waitForThreeReplicas(t)
		})
	}
}
