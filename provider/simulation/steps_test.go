package simulation

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// A step must make sense in any state, since shrinking drops the steps before it.
type step struct {
	text string
	do   func(*world)
}

func newStep(do func(*world), format string, args ...any) step {
	return step{text: fmt.Sprintf(format, args...), do: do}
}

func wait(d time.Duration) step {
	return newStep(func(*world) { time.Sleep(d) }, "wait %s", d)
}

// via chooses among the providers that are serving when a step runs.
type via int

// Users

const (
	secretName = "key"
	// perReplica is the calls in flight that ask for one more replica.
	perReplica = 2
	// idleWindow is how long load is remembered, both for scaling down and for sleep.
	idleWindow = 3 * time.Second
)

// deployment is an image with options: memory=, secret=, or a label without "com.openfaas.".
type deployment struct {
	image   string
	options []string
	// number tells it from every other.
	number string
}

func (d deployment) body(name string) types.FunctionDeployment {
	// The windows are short, so that a short history gets through them.
	labels := map[string]string{
		"com.openfaas.rollout.deadline": "8s", "com.openfaas.rollout.observe": "2s", "com.openfaas.scale.max": "4",
		"com.openfaas.scale.type": "capacity", "com.openfaas.scale.target": strconv.Itoa(perReplica), "com.openfaas.scale.target-proportion": "1",
		"com.openfaas.scale.down.window": idleWindow.String(), "com.openfaas.scale.zero-duration": idleWindow.String(),
	}
	body := types.FunctionDeployment{
		Service: name, Image: d.image, Labels: &labels, EnvVars: map[string]string{"deployment": d.number},
		Annotations: &map[string]string{"com.openfaas.health.http.periodSeconds": "1"},
	}
	for _, option := range d.options {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "memory":
			body.Requests = &types.FunctionResources{Memory: value}
		case "secret":
			body.Secrets = []string{value}
		default:
			labels["com.openfaas."+key] = value
		}
	}
	return body
}

// write repeats a write whose outcome is unknown, as a user would, in the end over a good connection.
func (w *world) write(n via, f *function, attempt func(*process) reply, accepted ...int) {
	if f != nil {
		w.locked(func() { f.userWrites = true })
		defer w.locked(func() { f.userWrites = false })
	}
	p := w.provider(int(n))
	r := attempt(p)
	for tries := 1; tries <= 3 && r.status == http.StatusServiceUnavailable; tries++ {
		if tries == 3 {
			w.setFaults(p, wellConnected)
		}
		r = attempt(p)
	}
	if !slices.Contains(accepted, r.status) {
		w.fail(writesAreKept, "%s answered %s", p.name, r)
	}
}

func (w *world) sending(method, path string, body any) func(*process) reply {
	return func(p *process) reply { return w.send(p, mainPort, request{method: method, path: path, body: body}) }
}

// found is the status that a write to the function should get.
func (f *function) found() int {
	if f.accepted == nil {
		return http.StatusNotFound
	}
	return http.StatusAccepted
}

func deploy(n via, name, image string, options ...string) step {
	return newStep(func(w *world) {
		f, d := w.function(name), deployment{image: image, options: options, number: strconv.Itoa(w.steps)}
		w.locked(func() { f.images = append(f.images, strings.TrimSuffix(image, ":local")) })
		w.write(n, f, func(p *process) reply {
			if r := w.sending(http.MethodPut, "/system/functions", d.body(name))(p); r.status != http.StatusNotFound {
				return r
			}
			return w.sending(http.MethodPost, "/system/functions", d.body(name))(p)
		}, http.StatusAccepted)
		w.locked(func() { f.absent.set(false) })
		f.accepted, f.undone = &d, false
	}, "deploy %s: %s %s, via %d", name, image, strings.Join(options, " "), n)
}

// undo is sent once, since a second would be another undo. Zero asks for the previous good revision.
func (w *world) undo(n via, name string, to int) reply {
	f := w.function(name)
	w.locked(func() { f.userWrites = true })
	defer w.locked(func() { f.userWrites = false })
	r := w.sending(http.MethodPut, "/system/functions", map[string]any{"service": name, "undo": api.Undo{To: to}})(w.provider(int(n)))
	f.undone = f.undone || r.status == http.StatusAccepted || r.status == http.StatusServiceUnavailable
	var undone api.Undone
	w.locked(func() {
		if to == 0 && json.Unmarshal([]byte(r.body), &undone) == nil && f.rolledBack[undone.Restored] {
			w.violate(undoSkipsFailed, "%s went back to revision %d", name, undone.Restored)
		}
	})
	return r
}

// The ways to steer a rollout.
const promote, abort = "promote", "abort"

func (w *world) steer(n via, name, action string) reply {
	return w.sending(http.MethodPut, "/system/functions", map[string]any{"service": name, action: struct{}{}})(w.provider(int(n)))
}

// steer is refused unless a rollout is under way.
func steer(n via, name, action string) step {
	return newStep(func(w *world) {
		allowed := []int{w.function(name).found(), http.StatusConflict, http.StatusServiceUnavailable}
		if r := w.steer(n, name, action); !slices.Contains(allowed, r.status) {
			w.fail(writesAreKept, "the %s got %s", action, r)
		}
	}, "%s %s, via %d", action, name, n)
}

func undo(n via, name string) step {
	return newStep(func(w *world) {
		allowed := []int{w.function(name).found(), http.StatusBadRequest, http.StatusConflict, http.StatusServiceUnavailable}
		if r := w.undo(n, name, 0); !slices.Contains(allowed, r.status) {
			w.fail(writesAreKept, "the undo got %s", r)
		}
	}, "undo %s, via %d", name, n)
}

// scale may be refused, for a count that is out of bounds.
func scale(n via, name string, count int) step {
	return newStep(func(w *world) {
		f, body := w.function(name), map[string]any{"serviceName": name, "replicas": count}
		w.write(n, f, w.sending(http.MethodPost, "/system/scale-function/"+name, body), f.found(), http.StatusBadRequest)
	}, "scale %s to %d, via %d", name, count, n)
}

// remove may find nothing, if the answer to its first try was lost.
func remove(n via, name string) step {
	return newStep(func(w *world) {
		f, body := w.function(name), types.DeleteFunctionRequest{FunctionName: name}
		w.write(n, f, w.sending(http.MethodDelete, "/system/functions", body), f.found(), http.StatusNotFound)
		f.accepted = nil
	}, "delete %s, via %d", name, n)
}

func (w *world) writeSecret(n via, method string) {
	w.write(n, nil, w.sending(method, "/system/secrets", types.Secret{Name: secretName, Value: strconv.Itoa(w.steps)}), http.StatusAccepted)
}

func rotateSecret(n via) step {
	return newStep(func(w *world) { w.writeSecret(n, http.MethodPut) }, "rotate the secret, via %d", n)
}

// Callers. Each goes on beside the steps that follow.

// steadyCalls has each caller send one call after another.
func steadyCalls(n via, name string, callers int, each, lasting time.Duration) step {
	return newStep(func(w *world) {
		end := time.Now().Add(lasting)
		for range callers {
			w.callers.Go(func() {
				for time.Now().Before(end) && !w.failed() {
					if w.call(int(n), name, each).status != http.StatusOK {
						time.Sleep(500 * time.Millisecond)
					}
				}
			})
		}
	}, "%d callers send calls of %s to %s for %s, via %d", callers, each, name, lasting, n)
}

func burst(n via, name string, calls int, each time.Duration) step {
	return newStep(func(w *world) {
		for range calls {
			w.callers.Go(func() { w.call(int(n), name, each) })
		}
	}, "%d calls of %s to %s at once, via %d", calls, each, name, n)
}

// pacedCalls sends a call at each interval, to the providers in turn, whatever became of the last.
func pacedCalls(name string, interval, each, lasting time.Duration, headers ...string) step {
	return newStep(func(w *world) {
		w.callers.Go(func() {
			for n := 0; n < int(lasting/interval) && !w.failed(); n++ {
				w.callers.Go(func() { w.call(n, name, each, headers...) })
				time.Sleep(interval)
			}
		})
	}, "a call of %s goes to %s every %s for %s, with the headers %q", each, name, interval, lasting, headers)
}

// Providers

func addProvider() step {
	return newStep(func(w *world) {
		if len(w.servingProviders()) < maxProviders {
			w.startProvider(netip.Addr{})
		}
	}, "add a provider, up to %d", maxProviders)
}

// stopProvider first starts a successor to the last one, as an upgrade does.
func stopProvider(n via) step {
	return newStep(func(w *world) {
		p := w.provider(int(n))
		if len(w.servingProviders()) == 1 {
			w.startProvider(netip.Addr{})
		}
		w.stopProvider(p)
	}, "stop provider %d", n)
}

// crashProvider leaves a lease to run out, and replaces only the last provider.
func crashProvider(n via) step {
	return newStep(func(w *world) {
		if w.crashProvider(w.provider(int(n))); len(w.servingProviders()) == 0 {
			w.startProvider(netip.Addr{})
		}
	}, "crash provider %d", n)
}

func restartProvider(n via) step {
	return newStep(func(w *world) {
		p := w.provider(int(n))
		w.crashProvider(p)
		w.startProvider(p.host.addr)
	}, "crash provider %d, and restart it at its address", n)
}

// The cluster

func connect(n via, faults memory.Faults) step {
	return newStep(func(w *world) { w.setFaults(w.provider(int(n)), faults) }, "provider %d reaches the orchestrator with %+v", n, faults)
}

func outage(lasting time.Duration) step {
	return newStep(func(w *world) {
		for _, p := range w.servingProviders() {
			w.setFaults(p, memory.Faults{Cut: true})
		}
		time.Sleep(lasting)
		for _, p := range w.servingProviders() {
			w.setFaults(p, wellConnected)
		}
	}, "the orchestrator is away for %s", lasting)
}

func setNodeDown(down bool) step {
	return newStep(func(w *world) { w.cluster.SetNodeDown(1, down) }, "the second node is down: %t", down)
}

func setDatabaseDown(down bool) step {
	return newStep(func(w *world) { w.cluster.SetDatabaseDown(down) }, "every replica fails its calls: %t", down)
}

func setImageMissing(image string, missing bool) step {
	return newStep(func(w *world) {
		w.locked(func() { w.imageMissing[image].set(missing) })
		w.cluster.SetImageMissing(image, missing)
	}, "the image %s is missing: %t", image, missing)
}

func (w *world) runningReplicas(name string) (ids []orchestrators.ReplicaID) {
	for _, workload := range w.workloads(owner(name)) {
		for _, r := range workload.Replicas {
			if r.State == orchestrators.Running {
				ids = append(ids, r.ID)
			}
		}
	}
	return ids
}

func onReplica(name string, n int, what string, harm func(*world, orchestrators.ReplicaID)) step {
	return newStep(func(w *world) {
		if ids := w.runningReplicas(name); len(ids) > 0 {
			harm(w, ids[n%len(ids)])
		}
	}, "replica %d of %s %s", n, name, what)
}

func crashReplica(name string, n int) step {
	return onReplica(name, n, "crashes", func(w *world, id orchestrators.ReplicaID) { w.cluster.Crash(id) })
}

func sickenReplica(name string, n int) step {
	return onReplica(name, n, "falls sick", func(w *world, id orchestrators.ReplicaID) {
		w.locked(func() { w.function(name).sickenedAt = time.Now() })
		w.cluster.Sicken(id)
	})
}

func spoilReplica(name string, n int) step {
	return onReplica(name, n, "fails its calls but passes its probes", func(w *world, id orchestrators.ReplicaID) {
		w.cluster.SetReplies(id, memory.Replies{Errors: 1})
	})
}
