package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
)

// node is the containers of one machine.
type node struct {
	cgroups    cgroups
	parents    []string
	vmStatFile string

	mu      sync.Mutex
	running map[string]*container
	// checks counts the calls of check.
	checks    int
	sampledAt time.Time
	// killCount is the whole machine's, at the last check.
	killCount uint64
	ended     endings
}

// container is one that has a cgroup.
type container struct {
	group string
	// listedIn is the last check that found it.
	listedIn int
	meter
	killCount uint64
	// lastKill, if any, was noticed at killedAt.
	lastKill protocol.Kill
	killedAt time.Time
}

func openNode(config Config, now time.Time) (*node, error) {
	groups, err := openCgroups(config.CgroupDir)
	if err != nil {
		return nil, err
	}
	n := &node{cgroups: groups, parents: findParents(groups.dir()), vmStatFile: config.VMStatFile, running: map[string]*container{}}
	if len(n.parents) == 0 {
		return nil, fmt.Errorf("cgroup_dir: %s holds no container's cgroup: mount the host's /sys/fs/cgroup there, read-only", config.CgroupDir)
	}
	if _, err := n.list(now); err != nil {
		return nil, err
	}
	// What happened before now is no part of any answer.
	for _, c := range n.running {
		c.meter = meter{}
		c.killCount, _ = groups.kills(c.group)
	}
	n.sample(now)
	n.killCount, err = readKillCount(n.vmStatFile)
	return n, err
}

func (n *node) parentDirs() (dirs []string) {
	for _, parent := range n.parents {
		dirs = append(dirs, filepath.Join(n.cgroups.dir(), parent))
	}
	return dirs
}

// takeChange follows the making or removal of a cgroup.
func (n *node) takeChange(now time.Time) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.check(now)
}

// tick mostly reads one number.
func (n *node) tick(now time.Time) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if now.Sub(n.sampledAt) >= sampleInterval {
		n.sample(now)
		// This also finds the containers of a parent that was made again, and so is not watched.
		return n.check(now)
	}
	if count, err := readKillCount(n.vmStatFile); err != nil || count == n.killCount {
		return err
	}
	return n.check(now)
}

// list takes in the new containers, and removes and returns those that are gone.
func (n *node) list(now time.Time) (gone map[string]*container, err error) {
	n.checks++
	for _, parent := range n.parents {
		names, err := listGroups(n.cgroups.dir(), parent)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, name := range names {
			if id, ok := containerID(name); ok {
				if n.running[id] == nil {
					n.running[id] = &container{group: path.Join(parent, name), meter: newMeter(now)}
				}
				n.running[id].listedIn = n.checks
			}
		}
	}
	gone = map[string]*container{}
	for id, c := range n.running {
		if c.listedIn != n.checks {
			gone[id] = c
			delete(n.running, id)
		}
	}
	return gone, nil
}
