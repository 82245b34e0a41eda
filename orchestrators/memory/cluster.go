// Package memory is an orchestrator that exists only in memory, for tests. It
// has lag and faults on demand, and works in a testing/synctest bubble.
package memory

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Image is how a container behaves.
type Image struct {
	// Pull is the time to fetch it, Start the time until the platform calls it
	// running, Listen the further time until it answers, and Linger the time that it takes to stop.
	Pull, Start, Listen, Linger time.Duration
	// ExitCode, if not zero, ends it ExitAfter after it has started.
	ExitCode  int
	ExitAfter time.Duration
	Replies   Replies
	// Lines is what it prints.
	Lines []string
}

// Node is one machine.
type Node struct {
	Name string
	Size orchestrators.Resources
	Down bool
}

// Config is a cluster's make-up.
type Config struct {
	Nodes []Node
	// Images holds all that can be pulled, by reference.
	Images map[string]Image
	// Seed drives lag and faults.
	Seed uint64
	// UncertainStops leaves open, as Swarm does, which of two neighbouring slots a lower count stops.
	UncertainStops bool

	// The rest may be nil, and are called under the cluster's lock.

	// Stopping is told of each replica that a driver's write is about to stop.
	Stopping func(orchestrators.WorkloadID, orchestrators.ReplicaID)
	// Failed is told of each replica that exits, falls sick or is lost with its node.
	Failed func(orchestrators.WorkloadID, orchestrators.ReplicaID)
	// Called is told of each call's end, before its caller is.
	Called func(Call)
	// Stored is told of each write of a record, which has no Data if it was deleted.
	Stored func(orchestrators.Record, Healthy)
	// Changed is told of each workload that a driver makes, scales or removes.
	Changed func(id orchestrators.WorkloadID, made bool)
	// SecondWriter is told of each replica that starts while another writes to a volume that takes only one.
	SecondWriter func(volume string, first, second orchestrators.WorkloadID)
}

// Healthy holds the replicas that would pass a probe, each with the time since when it would have.
type Healthy map[orchestrators.WorkloadID]map[orchestrators.ReplicaID]time.Time

// Cluster is the platform that any number of drivers share.
type Cluster struct {
	mu       sync.Mutex
	config   Config
	random   *rand.Rand
	version  orchestrators.Version
	replicas int
	// installations are made on first use.
	installations map[string]*installation
	processes     map[netip.AddrPort]*process
	// missing holds the images that have been taken out of the registry.
	missing      map[string]bool
	databaseDown bool
	services     map[string]orchestrators.Service

	// stale says that the scheduler has work now, and due, if not zero, when it next has.
	stale bool
	due   time.Time
	timer *time.Timer
	// changed is closed, and replaced, when there is something for a watch to see.
	changed chan struct{}
}

type installation struct {
	records   map[orchestrators.RecordKey]orchestrators.Record
	secrets   map[orchestrators.SecretID]struct{}
	workloads []*workload
}

// NewCluster returns a cluster with nothing in it.
func NewCluster(config Config) *Cluster {
	return &Cluster{
		config: config, random: rand.New(rand.NewPCG(config.Seed, 0)), installations: map[string]*installation{},
		processes: map[netip.AddrPort]*process{}, missing: map[string]bool{}, services: map[string]orchestrators.Service{}, changed: make(chan struct{}),
	}
}

// Driver returns a new connection to an installation.
func (c *Cluster) Driver(name string) *Driver {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.installations[name] == nil {
		c.installations[name] = &installation{
			records: map[orchestrators.RecordKey]orchestrators.Record{}, secrets: map[orchestrators.SecretID]struct{}{},
		}
	}
	return &Driver{cluster: c, installation: c.installations[name]}
}

// SetNodeDown takes a node away, with its replicas, or brings it back.
func (c *Cluster) SetNodeDown(index int, down bool) {
	c.change(func() { c.config.Nodes[index].Down, c.stale = down, true })
}

// SetGPUs gives a node GPUs.
func (c *Cluster) SetGPUs(index int, gpus orchestrators.GPUs) {
	c.change(func() { c.config.Nodes[index].Size.GPUs, c.stale = gpus, true })
}

// SetImageMissing takes an image out of the registry, or puts it back. No node keeps a copy.
func (c *Cluster) SetImageMissing(image string, missing bool) {
	c.change(func() { c.missing[image] = missing })
}

// SetDatabaseDown makes every replica answer its calls with 500, or ends that. Probes still pass.
func (c *Cluster) SetDatabaseDown(down bool) { c.change(func() { c.databaseDown = down }) }

// Crash ends a replica with exit code 1.
func (c *Cluster) Crash(id orchestrators.ReplicaID) {
	c.withReplica(id, func(w *workload, r *replica) {
		c.fail(w, r, time.Now(), orchestrators.Fault{Kind: orchestrators.Exited, ExitCode: 1})
	})
}

// Sicken makes a replica answer 503 from now on, which the platform never notices.
func (c *Cluster) Sicken(id orchestrators.ReplicaID) {
	c.withReplica(id, func(w *workload, r *replica) {
		r.process.sick = true
		c.noteFailure(w, r)
	})
}

// SetReplies changes how one replica answers calls. Its probes still pass.
func (c *Cluster) SetReplies(id orchestrators.ReplicaID, replies Replies) {
	c.withReplica(id, func(_ *workload, r *replica) { r.process.replies = replies })
}

func (c *Cluster) noteFailure(w *workload, r *replica) {
	if c.config.Failed != nil && r.process != nil {
		c.config.Failed(w.spec.ID, r.ID)
	}
}

func (c *Cluster) withReplica(id orchestrators.ReplicaID, change func(*workload, *replica)) {
	c.change(func() {
		for w, r := range c.allReplicas {
			if r.ID == id && r.State == orchestrators.Running {
				change(w, r)
			}
		}
	})
}

// change runs work on a cluster that has been brought up to the present.
func (c *Cluster) change(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance(time.Now())
	work()
	c.advance(time.Now())
}

// announce wakes the watches.
func (c *Cluster) announce() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// touch follows every change that a list of the workloads would show.
func (c *Cluster) touch(w *workload) {
	w.changes++
	c.stale = true
	c.announce()
}

func (c *Cluster) nextVersion() orchestrators.Version {
	c.version++
	return c.version
}

func (c *Cluster) nextReplica() (orchestrators.ReplicaID, netip.Addr) {
	c.replicas++
	return orchestrators.ReplicaID(fmt.Sprintf("replica-%d", c.replicas)), netip.AddrFrom4([4]byte{127, 1, byte(c.replicas >> 8), byte(c.replicas)})
}
