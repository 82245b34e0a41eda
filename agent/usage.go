package agent

import (
	"time"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
)

const (
	// sampleInterval is how often CPU time is read unasked, so that a question finds a recent reading to start from.
	sampleInterval = 2 * time.Second
	// rateWindow is the least time between two readings, so more providers cost no more reading.
	// It is a little under two of their intervals.
	rateWindow = 900 * time.Millisecond
	// Memory costs more to read. A figure is used again for this long for each container in the question, up to the most.
	memoryReuse, mostMemoryReuse = 200 * time.Millisecond, 9 * time.Second
)

// meter is what was last read of a container.
type meter struct {
	// The rate is that between these two.
	before, last cpuReading
	memoryBytes  int64
	memoryAt     time.Time
}

type cpuReading struct {
	at   time.Time
	used time.Duration
}

// newMeter is for a container that has just been made.
func newMeter(now time.Time) meter { return meter{last: cpuReading{at: now}} }

func (n *node) sample(now time.Time) {
	n.sampledAt = now
	for _, c := range n.running {
		n.readCPU(now, c)
	}
}

// readCPU reports whether there is a rate.
func (n *node) readCPU(now time.Time, c *container) bool {
	if now.Sub(c.last.at) >= rateWindow {
		used, err := n.cgroups.cpuTime(c.group)
		if err != nil {
			return false
		}
		c.before, c.last = c.last, cpuReading{now, used}
	}
	return !c.before.at.IsZero()
}

// readMemory reports whether there is a figure.
func (n *node) readMemory(now time.Time, c *container, reuse time.Duration) bool {
	if now.Sub(c.memoryAt) >= reuse {
		bytes, err := n.cgroups.memory(c.group)
		if err != nil {
			return false
		}
		c.memoryBytes, c.memoryAt = bytes, now
	}
	return true
}

func (n *node) usage(now time.Time, ids []string) (map[string]protocol.Usage, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	found := make(map[string]protocol.Usage, len(ids))
	reuse := min(time.Duration(len(ids))*memoryReuse, mostMemoryReuse)
	for _, id := range ids {
		if c := n.running[id]; c != nil && n.readCPU(now, c) && n.readMemory(now, c, reuse) {
			cores := float64(max(0, c.last.used-c.before.used)) / float64(c.last.at.Sub(c.before.at))
			found[id] = protocol.Usage{MilliCPU: 1000 * cores, MemoryBytes: c.memoryBytes}
		}
	}
	return found, nil
}
