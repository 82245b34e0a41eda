package agent

import (
	"time"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
)

const (
	// sampleInterval is how often CPU time is read unasked, so that a question finds a recent reading to start from.
	sampleInterval = 2 * time.Second
	// rateWindow is the least time that a rate covers. It is a little under two of the providers' intervals.
	rateWindow = 900 * time.Millisecond
	// Within these times a reading is used again, so more providers cost no more reading.
	cpuReuse, memoryReuse = 300 * time.Millisecond, 1900 * time.Millisecond
)

// meter is what was last read of a container.
type meter struct {
	// cpu is oldest first. Only the first may be more than rateWindow before the last.
	cpu         []cpuReading
	memoryBytes int64
	memoryAt    time.Time
}

type cpuReading struct {
	at   time.Time
	used time.Duration
}

// newMeter is for a container that has just been made.
func newMeter(now time.Time) meter { return meter{cpu: []cpuReading{{at: now}}} }

func (n *node) sample(now time.Time) {
	n.sampledAt = now
	for _, c := range n.running {
		n.readCPU(now, c)
	}
}

// readCPU reports whether the container is still there.
func (n *node) readCPU(now time.Time, c *container) bool {
	if len(c.cpu) > 0 && now.Sub(c.cpu[len(c.cpu)-1].at) < cpuReuse {
		return true
	}
	used, err := n.cgroups.cpuTime(c.group)
	if err != nil {
		return false
	}
	c.cpu = append(c.cpu, cpuReading{now, used})
	for len(c.cpu) > 2 && now.Sub(c.cpu[1].at) >= rateWindow {
		c.cpu = c.cpu[1:]
	}
	return true
}

// readMemory reports whether the container is still there.
func (n *node) readMemory(now time.Time, c *container) bool {
	if now.Sub(c.memoryAt) < memoryReuse {
		return true
	}
	bytes, err := n.cgroups.memory(c.group)
	if err == nil {
		c.memoryBytes, c.memoryAt = bytes, now
	}
	return err == nil
}

func (n *node) usage(now time.Time, ids []string) (map[string]protocol.Usage, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	found := make(map[string]protocol.Usage, len(ids))
	for _, id := range ids {
		if c := n.running[id]; c != nil && n.readCPU(now, c) && len(c.cpu) > 1 && n.readMemory(now, c) {
			first, last := c.cpu[0], c.cpu[len(c.cpu)-1]
			cores := float64(max(0, last.used-first.used)) / float64(last.at.Sub(first.at))
			found[id] = protocol.Usage{MilliCPU: 1000 * cores, MemoryBytes: c.memoryBytes}
		}
	}
	return found, nil
}
