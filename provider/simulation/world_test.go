package simulation

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	installation = "simulation"
	start        = 300 * time.Millisecond
	linger       = 100 * time.Millisecond
)

// images is the registry. Any other name is missing from it.
var images = map[string]memory.Image{
	"good":    {Start: start, Linger: linger},
	"better":  {Pull: 200 * time.Millisecond, Start: start, Linger: linger},
	"slow":    {Start: start, Listen: 2 * time.Second, Linger: time.Second},
	"erring":  {Start: start, Linger: linger, Replies: memory.Replies{Errors: 0.3, BrokenOff: 0.2}},
	"flaky":   {Start: start, Linger: linger, Replies: memory.Replies{Errors: 1.0 / 3}},
	"fails":   {Start: start, Linger: linger, Replies: memory.Replies{Errors: 1}, Lines: []string{"no such table"}},
	"breaks":  {Start: start, Linger: linger, Replies: memory.Replies{BrokenOff: 1}},
	"exits":   {Start: start, Linger: linger, ExitCode: 2, ExitAfter: 3 * time.Second},
	"crashes": {Start: start, ExitCode: 3, Lines: []string{"panic: no database"}},
	"hangs":   {Start: start, Listen: time.Hour},
}

// registry pins each image that exists, but for one that is asked for with the tag :local.
type registry struct{}

func (registry) Resolve(_ context.Context, image string) (spec.Image, error) {
	image, local := strings.CutSuffix(image, ":local")
	_, exists := images[image]
	return spec.Image{Reference: image, Pinned: exists && !local}, nil
}

func (registry) Login(string) (*orchestrators.RegistryLogin, error) { return nil, nil }

// world is one run of a history.
type world struct {
	cluster *memory.Cluster
	// platform is the test's own view of the cluster, which has no faults.
	platform *memory.Driver
	client   *host
	began    time.Time
	seed     uint64
	// callers ends when the last call has, and processes when the last provider has.
	callers, processes sync.WaitGroup

	// mu guards the rest. The fake's hooks take it, so never ask the cluster while holding it.
	mu sync.Mutex
	// providers holds all that were ever started, and serving those that callers are sent to.
	providers, serving []*process
	functions          map[orchestrators.Owner]*function
	calls              map[string]*call
	imageMissing       map[string]*spans
	steps              int
	lastWrite          time.Time
	// providersChangedAt is when one last started or ended.
	providersChangedAt time.Time
	// counted is how many calls a scenario has passed over.
	counted   int
	trace     []string
	violation *violation
}

// function is what has been seen of one name.
type function struct {
	eventWrites int
	name        string
	// stored is the record that the cluster holds, or nil.
	stored *record.Function
	// absent lasts from a delete until a deploy has been answered, and unproven while it has no revision that has served.
	absent, unproven spans
	// images are those that it was ever deployed with.
	images []string
	// accepted is the last deploy that was acknowledged, unless the function has been deleted since.
	accepted *deployment
	// undone says that an undo may have come after it.
	undone bool
	// userWrites says that a user's write is under way.
	userWrites bool
	// replicaFailedAt is when one of its replicas last exited, fell sick or was lost.
	replicaFailedAt time.Time
	// sickenedAt is when one last fell sick.
	sickenedAt        time.Time
	workloads, writes int
	releases
}

func newWorld(h history) *world {
	w := &world{
		began: time.Now(), seed: h.seed,
		functions: map[orchestrators.Owner]*function{}, calls: map[string]*call{}, imageMissing: map[string]*spans{},
	}
	for image := range images {
		w.imageMissing[image] = new(spans)
	}
	for _, name := range functionNames {
		f := &function{name: name}
		f.absent.set(true)
		f.unproven.set(true)
		w.functions[owner(name)] = f
	}
	size := orchestrators.Resources{MemoryBytes: 4 << 30, MilliCPU: 4000}
	w.cluster = memory.NewCluster(memory.Config{
		Nodes: []memory.Node{{Name: "one", Size: size}, {Name: "two", Size: size}}, Images: images, Seed: h.seed, UncertainStops: h.uncertainStops,
		Stored: w.recordStored, Changed: w.workloadChanged, Failed: w.replicaFailed, Called: w.callRan,
	})
	w.platform = w.cluster.Driver(installation)
	w.client = &host{network: &network{cluster: w.cluster, listeners: map[netip.AddrPort]*listener{}}, addr: hostAddr(0)}
	return w
}

var functionNames = []string{"a", "b"}

func owner(name string) orchestrators.Owner {
	return record.Owner(spec.ID{Name: name, Namespace: spec.DefaultNamespace})
}

func (w *world) function(name string) *function { return w.functions[owner(name)] }

func (w *world) locked(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work()
}

// note adds a line to the trace. The lock must be held, as for violate.
func (w *world) note(format string, args ...any) {
	if w.violation == nil {
		w.trace = append(w.trace, fmt.Sprintf("%8.3fs  ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

// violate keeps the first violation, which ends the history.
func (w *world) violate(broken invariant, format string, args ...any) {
	if w.violation == nil {
		w.note("VIOLATION")
		w.violation = &violation{broken, fmt.Sprintf(format, args...)}
	}
}

// fail is violate for those who do not hold the lock.
func (w *world) fail(broken invariant, format string, args ...any) {
	w.locked(func() { w.violate(broken, format, args...) })
}

func (w *world) failed() (failed bool) {
	w.locked(func() { failed = w.violation != nil })
	return failed
}

func (w *world) recordStored(r orchestrators.Record, healthy memory.Healthy) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kind, name, _ := strings.Cut(string(r.Key), "-")
	f := w.functions[orchestrators.Owner(name)]
	if f == nil {
		return
	}
	if kind == orchestrators.EventsKind {
		w.checkEvents(f, r)
		return
	}
	before := f.stored
	if f.stored = nil; r.Data != nil {
		var err error
		if f.stored, err = record.Decode[record.Function](r.Data); err != nil {
			w.violate(writesAreKept, "the record of %s cannot be opened: %v", f.name, err)
		}
	}
	w.note("    %s: %s", f.name, describe(f.stored, healthy))
	if !f.stored.Live() {
		f.absent.set(true)
	}
	f.unproven.set(!f.stored.Live() || f.stored.ServingRevision() == 0)
	f.writes, w.lastWrite = f.writes+1, time.Now()
	w.checkBounds(f)
	w.followRelease(f, before, healthy)
	if !before.Live() || !f.stored.Live() {
		return
	}
	if f.stored.Replicas < before.Replicas {
		w.checkScaleDown(f)
	}
	w.checkAvailability(f, before, healthy)
	w.checkOldStays(f, before)
}

func (w *world) workloadChanged(id orchestrators.WorkloadID, made bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.functions[id.Owner()]
	if made {
		f.workloads++
	}
	f.writes, w.lastWrite = f.writes+1, time.Now()
	w.checkBounds(f)
}

func (w *world) replicaFailed(workload orchestrators.WorkloadID, id orchestrators.ReplicaID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.functions[workload.Owner()].replicaFailedAt = time.Now()
	w.note("    %s of %s fails", id, short(workload))
}

func short(id orchestrators.WorkloadID) string {
	return strings.TrimPrefix(string(id), string(id.Owner())+"-")
}

// describe gives a record in one line.
func describe(f *record.Function, healthy memory.Healthy) string {
	if f == nil {
		return "no record"
	}
	parts := []string{"deleted"}
	if f.Live() {
		parts[0] = fmt.Sprintf("wants %d of revision %d", f.Replicas, f.Newest().Number)
		if f.Newest().Failure != "" {
			parts[0] += " (failed: " + f.Newest().Failure + ")"
		}
		if f.OnTrial() {
			parts[0] += fmt.Sprint(", stage ", f.Rollout.Trial.Stage)
		}
	}
	for _, w := range f.Workloads {
		part := fmt.Sprintf("%s r%d %d/%d", short(w.ID), w.Revision, len(healthy[w.ID]), w.Count)
		switch w.ID {
		case f.Serving:
			part += " serving"
		case f.Target:
			part += " target"
		}
		if w.Shrinking() {
			part += fmt.Sprintf(" draining to %d %v", w.Drain.To, w.Drain.Replicas)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

func (w *world) workloads(owners ...orchestrators.Owner) []orchestrators.Workload {
	workloads, _ := w.platform.ListWorkloads(context.Background(), owners...)
	return workloads
}

// spans is the times at which something was so.
type spans []span

// span has no end while it lasts.
type span struct{ from, to time.Time }

func (s *spans) set(on bool) {
	switch last := len(*s) - 1; {
	case on && !s.since(time.Now().Add(1)):
		*s = append(*s, span{from: time.Now()})
	case !on && last >= 0 && (*s)[last].to.IsZero():
		(*s)[last].to = time.Now()
	}
}

// since reports whether it has been so at any moment from t until now.
func (s spans) since(t time.Time) bool {
	return slices.ContainsFunc(s, func(s span) bool { return s.to.IsZero() || !s.to.Before(t) })
}
