package provider

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/manage"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/metrics"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
)

const (
	gib       = 1 << 30
	startTime = 300 * time.Millisecond
)

var testImages = map[string]memory.Image{
	"one":          {Start: startTime, Linger: 100 * time.Millisecond},
	"two":          {Start: startTime, Listen: 2 * time.Second, Linger: time.Second},
	"lingers":      {Start: startTime, Linger: 30 * time.Second},
	"large":        {Pull: 45 * time.Second, Start: startTime},
	"never-pulled": {Pull: 24 * time.Hour},
	"crashes":      {Start: startTime, ExitCode: 3, Lines: []string{"panic: no database"}},
	"hangs":        {Start: startTime, Listen: time.Hour},
}

// rig is a fake cluster and its providers, on the fake clock. It fails the test
// if a write ever stops a replica that some provider still has in rotation, or a volume gets a second writer.
type rig struct {
	*testing.T
	cluster  *memory.Cluster
	platform *memory.Driver
	// images and profilesFile are given to each provider that starts.
	images       fakeImages
	profilesFile string
	// creates counts the providers' tries to make a workload.
	creates atomic.Int64

	mu        sync.Mutex
	providers map[netip.AddrPort]*running
	started   uint16
}

type running struct {
	*core
	*manage.Manager
	driver *memory.Driver
	kill   func()
}

// inRig runs test with two nodes of 4 GiB.
func inRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, providers: map[netip.AddrPort]*running{}}
		size := orchestrators.Resources{MemoryBytes: 4 * gib, MilliCPU: 4000}
		r.cluster = memory.NewCluster(memory.Config{
			Nodes: []memory.Node{{Name: "a", Size: size}, {Name: "b", Size: size}}, Images: testImages, Seed: 1, Stopping: r.checkWithdrawn,
			SecondWriter: func(volume string, first, second orchestrators.WorkloadID) {
				t.Errorf("%s started while %s wrote to %s", second, first, volume)
			},
		})
		r.platform = r.cluster.Driver("test")
		defer func() {
			for _, p := range r.alive() {
				p.kill()
			}
		}()
		test(r)
	})
}

func (r *rig) checkWithdrawn(workload orchestrators.WorkloadID, id orchestrators.ReplicaID) {
	for _, p := range r.alive() {
		if f := p.tracker.Function(workload.Owner()); f != nil {
			for _, replica := range f.Replicas() {
				if replica.ID == string(id) && replica.Available {
					r.Errorf("%s of %s was stopped while a provider had it in rotation", id, workload)
				}
			}
		}
	}
}

func (r *rig) alive() []*running {
	r.mu.Lock()
	defer r.mu.Unlock()
	var alive []*running
	for port := range r.started + 1 {
		if p := r.providers[peerAddr(port)]; p != nil {
			alive = append(alive, p)
		}
	}
	return alive
}

func peerAddr(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
}

func (r *rig) startProvider() *running {
	r.mu.Lock()
	r.started++
	addr := peerAddr(r.started)
	r.mu.Unlock()

	logger := hclog.New(&hclog.LoggerOptions{Name: addr.String(), Output: r.Output()})
	p := &running{driver: r.cluster.Driver("test")}
	cluster, err := p.driver.Connect(r.Context())
	r.must(err)
	p.core = newCore(Config{
		Driver: countingDriver{p.driver, &r.creates}, Images: r.images, Server: server.Config{WriteTimeout: 5 * time.Minute}, HoldTimeout: time.Minute, HoldLimit: 1000,
		Metrics: metrics.New(), Logger: logger, ProfilesFile: r.profilesFile,
	}, cluster, links{dial: r.cluster.Dial, peers: r, peerAddr: addr}, nil)
	p.Manager = p.manager
	r.must(p.load(r.Context()))
	ctx, cancel := context.WithCancel(context.Background())
	var run sync.WaitGroup
	run.Go(func() { p.run(ctx) })
	p.kill = func() {
		r.mu.Lock()
		delete(r.providers, addr)
		r.mu.Unlock()
		cancel()
		run.Wait()
	}
	p.tracker.WaitProbed(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.providers[addr] = p
	return p
}

// RoundTrip is the network between providers.
func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	p := r.providers[netip.MustParseAddrPort(request.URL.Host)]
	r.mu.Unlock()
	if p == nil {
		return nil, errors.New("connection refused")
	}
	reply := httptest.NewRecorder()
	p.peerHandler.ServeHTTP(reply, request)
	return reply.Result(), nil
}

type countingDriver struct {
	*memory.Driver
	creates *atomic.Int64
}

func (d countingDriver) CreateWorkload(ctx context.Context, spec orchestrators.WorkloadSpec, count int) error {
	d.creates.Add(1)
	return d.Driver.CreateWorkload(ctx, spec, count)
}

type fakeImages struct {
	login     *orchestrators.RegistryLogin
	platforms []orchestrators.Platform
}

// Resolve pins every image but those tagged :local.
func (i fakeImages) Resolve(_ context.Context, image string) (spec.Image, error) {
	name, local := strings.CutSuffix(image, ":local")
	return spec.Image{Reference: name, Pinned: !local, Platforms: i.platforms}, nil
}

func (i fakeImages) Login(string) (*orchestrators.RegistryLogin, error) { return i.login, nil }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func named(name string) spec.ID { return spec.ID{Name: name, Namespace: spec.DefaultNamespace} }

var fn = named("fn")

// function parses a spec. An option is memory=, secret=, node=, or a label without "com.openfaas.".
func (r *rig) function(image string, options ...string) *spec.Spec {
	r.Helper()
	labels := map[string]string{}
	deployment := types.FunctionDeployment{Service: "fn", Image: image, Labels: &labels}
	for _, option := range options {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "memory":
			deployment.Requests = &types.FunctionResources{Memory: value}
		case "secret":
			deployment.Secrets = append(deployment.Secrets, value)
		case "node":
			deployment.Constraints = []string{"node.hostname == " + value}
		default:
			labels["com.openfaas."+key] = value
		}
	}
	_, s, err := spec.Parse(deployment)
	r.must(err)
	return s
}

func (r *rig) status(p *running) report.Function {
	r.Helper()
	status, err := p.Status(r.Context(), fn)
	r.must(err)
	return status
}

func (r *rig) workloads(owners ...orchestrators.Owner) []orchestrators.Workload {
	r.Helper()
	workloads, err := r.platform.ListWorkloads(r.Context(), owners...)
	r.must(err)
	return workloads
}

// await calls done every few milliseconds until it is true, and returns the time taken.
func (r *rig) await(what string, limit time.Duration, done func() bool) time.Duration {
	r.Helper()
	began := time.Now()
	for synctest.Wait(); !done(); synctest.Wait() {
		if time.Since(began) > limit {
			for _, p := range r.alive() {
				r.Logf("%+v", p.All())
			}
			r.Fatalf("after %s, still waiting until %s; workloads: %+v", limit, what, r.workloads())
		}
		time.Sleep(25 * time.Millisecond)
	}
	return time.Since(began)
}

// awaitRollout waits until fn's rollout is in that state and one workload is left, at the full count. It calls each watcher meanwhile.
func (r *rig) awaitRollout(p *running, state report.RolloutState, watchers ...func(report.Function)) report.Function {
	r.Helper()
	r.await("the rollout is "+string(state), 10*time.Minute, func() bool {
		status, workloads := r.status(p), r.workloads(record.Owner(fn))
		for _, watch := range watchers {
			watch(status)
		}
		return status.Rollout.State == state && status.AvailableReplicas == status.Replicas &&
			len(workloads) == 1 && len(workloads[0].Replicas) == status.Replicas
	})
	return r.status(p)
}

// deployed starts a provider with fn running.
func (r *rig) deployed(image string, options ...string) *running {
	r.Helper()
	p := r.startProvider()
	r.must(p.Deploy(r.Context(), fn, r.function(image, options...)))
	r.awaitRollout(p, report.Complete)
	return p
}

func (r *rig) atLeast(available int) func(report.Function) {
	return func(status report.Function) {
		if status.AvailableReplicas < available {
			r.Fatalf("%d replicas are available, and there should never be fewer than %d", status.AvailableReplicas, available)
		}
	}
}

func (r *rig) replicaIDs() (ids []orchestrators.ReplicaID) {
	for _, w := range r.workloads(record.Owner(fn)) {
		for _, replica := range w.Replicas {
			ids = append(ids, replica.ID)
		}
	}
	return ids
}
