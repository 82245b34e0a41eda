package agent

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
)

const (
	// tickInterval is how closely a kill is placed in time. A read-only mount of cgroup v1 gives no notice of one.
	tickInterval = 200 * time.Millisecond
	// fatalWithin is how soon after a kill a container must end for the kill to be the cause.
	// A watchdog that forks for each call outlives its children's.
	fatalWithin = 5 * time.Second
	// endingsKept is the least number of ended containers that are remembered.
	endingsKept = 10_000
)

// check notices kills and ends. A cgroup counts its own kills, but goes within
// milliseconds of its last process. So this follows the whole machine's count: a
// kill that no remaining container accounts for points to those that have just gone.
func (n *node) check(now time.Time) error {
	// In this order, the count includes the kill of any container that is gone.
	gone, err := n.list(now)
	if err != nil {
		return err
	}
	count, err := readKillCount(n.vmStatFile)
	if err != nil {
		return err
	}
	if count > n.killCount {
		n.attribute(now, count-n.killCount, gone)
	}
	n.killCount = count
	for id, c := range gone {
		n.ended.add(id, c.fatalKill(now))
	}
	return nil
}

func (n *node) attribute(now time.Time, kills uint64, gone map[string]*container) {
	var suspects []*container
	for _, c := range gone {
		suspects = append(suspects, c)
	}
	for _, c := range n.running {
		if count, err := n.cgroups.kills(c.group); err != nil {
			suspects = append(suspects, c)
		} else if count > c.killCount {
			kills -= min(kills, count-c.killCount)
			c.killCount, c.lastKill, c.killedAt = count, protocol.Killed, now
		}
	}
	for _, c := range suspects {
		if kills > 0 && c.fatalKill(now) != protocol.Killed {
			c.lastKill, c.killedAt = protocol.Suspected, now
		}
	}
}

// fatalKill is the answer for a container that ends now.
func (c *container) fatalKill(now time.Time) protocol.Kill {
	if now.Sub(c.killedAt) > fatalWithin {
		return protocol.NotKilled
	}
	return c.lastKill
}

// kills is asked about containers that have ended, which may be since the last check.
func (n *node) kills(now time.Time, ids []string) (map[string]protocol.Kill, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.check(now); err != nil {
		return nil, err
	}
	found := map[string]protocol.Kill{}
	for _, id := range ids {
		if c := n.running[id]; c != nil {
			found[id] = c.fatalKill(now)
		} else if kill := n.ended.get(id); kill != "" {
			found[id] = kill
		}
	}
	return found, nil
}

func readKillCount(vmStatFile string) (uint64, error) {
	text, err := os.ReadFile(vmStatFile)
	if err != nil {
		return 0, err
	}
	_, rest, found := bytes.Cut(text, []byte("\noom_kill "))
	if !found {
		return 0, fmt.Errorf("%s does not count out-of-memory kills: the agent needs Linux 4.13 or later", vmStatFile)
	}
	number, _, _ := bytes.Cut(rest, []byte("\n"))
	return strconv.ParseUint(string(number), 10, 64)
}

// endings holds how the latest containers ended. When newer is full, older is dropped.
type endings struct{ newer, older map[string]protocol.Kill }

func (e *endings) add(id string, kill protocol.Kill) {
	if e.newer == nil || len(e.newer) == endingsKept {
		e.newer, e.older = map[string]protocol.Kill{}, e.newer
	}
	e.newer[id] = kill
}

func (e *endings) get(id string) protocol.Kill { return cmp.Or(e.newer[id], e.older[id]) }
