//go:build linux

package agent

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// layout is how a stock systemd host has its cgroups, with one of Docker's drivers.
type layout struct {
	v2 bool
	// group takes a container's ID.
	group string
}

var layouts = map[string]layout{
	"v2 systemd":       {true, "system.slice/docker-%s.scope"},
	"v2 cgroupfs":      {true, "docker/%s"},
	"v2 cgroup-parent": {true, "apps.slice/apps-docker.slice/docker-%s.scope"},
	"v1 systemd":       {false, "system.slice/docker-%s.scope"},
	"v1 cgroupfs":      {false, "docker/%s"},
}

func eachLayout(t *testing.T, test func(*testing.T, *host)) {
	for name, l := range layouts {
		t.Run(name, func(t *testing.T) { test(t, newHost(t, l)) })
	}
}

// host is a machine's files, with the agent's own container on it.
type host struct {
	*testing.T
	layout
	config Config
	now    time.Time
	node   *node
}

type figures struct {
	cpu              time.Duration
	memory, inactive int
	kills            int
}

func id(letter string) string { return strings.Repeat(letter, idLength) }

func newHost(t *testing.T, l layout) *host {
	dir := t.TempDir()
	h := &host{T: t, layout: l, now: time.Unix(1e9, 0), config: Config{
		CgroupDir: filepath.Join(dir, "cgroup"), VMStatFile: filepath.Join(dir, "vmstat"), Key: "key", Logger: hclog.NewNullLogger(),
	}}
	if l.v2 {
		h.write(".", map[string]string{"cgroup.controllers": "cpuset cpu io memory pids\n"})
	} else {
		h.write("cpu,cpuacct", nil)
		must.OK(t, os.Symlink("cpu,cpuacct", filepath.Join(h.config.CgroupDir, "cpuacct")))
	}
	for _, unit := range []string{"init.scope", "system.slice/docker.service", "system.slice/docker.socket", "user.slice/user-1000.slice/session-1.scope"} {
		h.writeGroup(unit, figures{cpu: time.Hour, memory: 1 << 30})
	}
	h.set("0", figures{cpu: time.Millisecond, memory: 1 << 20})
	h.setKills(7)
	return h
}

func (h *host) write(dir string, files map[string]string) {
	dir = filepath.Join(h.config.CgroupDir, dir)
	must.OK(h, os.MkdirAll(dir, 0o755))
	for name, text := range files {
		must.OK(h, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
}

func (h *host) writeGroup(group string, f figures) {
	if h.v2 {
		h.write(group, map[string]string{
			"cpu.stat":       fmt.Sprintf("usage_usec %d\nuser_usec 1\nsystem_usec 1\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0\n", f.cpu.Microseconds()),
			"memory.current": fmt.Sprintln(f.memory), "memory.max": "max\n",
			"memory.stat":   fmt.Sprintf("anon 1\nfile 2\nshmem 3\ninactive_anon 4\ninactive_file %d\nactive_file 5\n", f.inactive),
			"memory.events": fmt.Sprintf("low 0\nhigh 0\nmax 41\noom 9\noom_kill %d\noom_group_kill 0\n", f.kills),
		})
		return
	}
	h.write("cpu,cpuacct/"+group, map[string]string{"cpuacct.usage": fmt.Sprintln(f.cpu.Nanoseconds()), "cpuacct.stat": "user 1\nsystem 1\n", "cpuacct.usage_percpu": "1 2 \n"})
	h.write("memory/"+group, map[string]string{
		"memory.usage_in_bytes": fmt.Sprintln(f.memory), "memory.max_usage_in_bytes": "1\n", "memory.failcnt": "41\n", "memory.limit_in_bytes": "9223372036854771712\n",
		"memory.stat":        fmt.Sprintf("cache 2\nrss 1\ninactive_file 4\ntotal_cache 2\ntotal_inactive_file %d\n", f.inactive),
		"memory.oom_control": fmt.Sprintf("oom_kill_disable 0\nunder_oom 0\noom_kill %d\n", f.kills),
	})
}

func (h *host) set(letter string, f figures) { h.writeGroup(fmt.Sprintf(h.group, id(letter)), f) }

func (h *host) remove(letter string) {
	for _, hierarchy := range []string{".", "memory", "cpu,cpuacct"} {
		must.OK(h, os.RemoveAll(filepath.Join(h.config.CgroupDir, hierarchy, fmt.Sprintf(h.group, id(letter)))))
	}
}

func (h *host) setKills(count int) {
	must.OK(h, os.WriteFile(h.config.VMStatFile, fmt.Appendf(nil, "nr_free_pages 1\ndrop_slab 0\noom_kill %d\nnuma_pte_updates 0\n", count), 0o644))
}

func (h *host) start() { h.node = must.Value(openNode(h.config, h.now)) }

func (h *host) pass(d time.Duration) {
	must.OK(h, h.node.takeChange(h.now))
	h.now = h.now.Add(d)
	must.OK(h, h.node.tick(h.now))
}

func (h *host) wantUsage(letter string, milliCPU float64, memory int64) {
	h.Helper()
	got, found := must.Value(h.node.usage(h.now, []string{id(letter)}))[id(letter)]
	if found != (memory > 0) || math.Abs(got.MilliCPU-milliCPU) > 0.01 || got.MemoryBytes != memory {
		h.Errorf("%s uses %+v (known: %t), want %v millicores and %d bytes", letter, got, found, milliCPU, memory)
	}
}

func (h *host) wantKill(letter string, want protocol.Kill) {
	h.Helper()
	if got := must.Value(h.node.kills(h.now, []string{id(letter)}))[id(letter)]; got != want {
		h.Errorf("whether %s was killed is %q, want %q", letter, got, want)
	}
}

func TestUsageIsThatOfTheLastSeconds(t *testing.T) {
	eachLayout(t, func(_ *testing.T, h *host) {
		h.set("a", figures{cpu: time.Hour, memory: 900, inactive: 200})
		h.start()
		h.wantUsage("a", 0, 0) // One reading gives no rate.

		h.set("b", figures{cpu: time.Millisecond, memory: 50})
		h.pass(time.Second)
		h.set("a", figures{cpu: time.Hour + 3*time.Second, memory: 900, inactive: 200})
		h.set("b", figures{cpu: 250 * time.Millisecond, memory: 50})
		h.pass(time.Second)
		h.wantUsage("a", 1500, 700)
		h.wantUsage("b", 125, 50)

		// Nobody asks while it is idle for long. A step must not be averaged over that time.
		for range 30 {
			h.pass(sampleInterval)
		}
		h.set("a", figures{cpu: time.Hour + 3400*time.Millisecond, memory: 1000})
		h.pass(time.Second)
		h.wantUsage("a", 400, 1000)

		h.remove("a")
		h.now = h.now.Add(time.Second)
		h.wantUsage("a", 0, 0)
		h.wantUsage("f", 0, 0)
	})
}

func TestKillsAreToldFromOtherEnds(t *testing.T) {
	running := figures{cpu: time.Second, memory: 1}
	killed := func(count int) figures { return figures{cpu: time.Second, memory: 1, kills: count} }
	eachLayout(t, func(_ *testing.T, h *host) {
		for _, letter := range strings.Split("abcde", "") {
			h.set(letter, running)
		}
		h.set("f", killed(7))
		h.start()

		// One is seen with its kill, while another happens to end.
		h.set("a", killed(1))
		h.setKills(8)
		h.remove("b")
		h.pass(tickInterval)
		h.wantKill("a", protocol.Killed)
		h.remove("a")
		h.pass(tickInterval)
		h.wantKill("a", protocol.Killed)
		h.wantKill("b", protocol.NotKilled)

		// One is gone before its own count could be read, and is asked about before the next check.
		h.remove("c")
		h.setKills(9)
		h.wantKill("c", protocol.Suspected)

		// A kill outside any container is not kept for the next to end.
		h.setKills(10)
		must.OK(h, h.node.tick(h.now))
		h.remove("d")
		h.wantKill("d", protocol.NotKilled)

		// One outlives the kill of a child, and another's kills came before the agent.
		h.set("e", killed(1))
		h.setKills(11)
		h.pass(tickInterval)
		h.remove("f")
		h.wantKill("f", protocol.NotKilled)
		h.pass(fatalWithin + time.Second)
		h.remove("e")
		h.wantKill("e", protocol.NotKilled)

		h.wantKill("9", "")
	})
}

func TestOnlyTheLatestEndingsAreKept(t *testing.T) {
	var e endings
	const count = 3*endingsKept + 1
	for i := range count {
		e.add(fmt.Sprint(i), protocol.Killed)
	}
	if e.get("0") != "" || e.get(fmt.Sprint(count-endingsKept)) != protocol.Killed || len(e.newer)+len(e.older) > 2*endingsKept {
		t.Errorf("it holds %d and %d", len(e.newer), len(e.older))
	}
}

func TestAMountWithoutContainersIsRefused(t *testing.T) {
	h := newHost(t, layouts["v2 systemd"])
	h.remove("0")
	for _, dir := range []string{h.config.CgroupDir, t.TempDir(), "/no/such/directory"} {
		h.config.CgroupDir = dir
		if _, err := openNode(h.config, h.now); err == nil || !strings.Contains(err.Error(), "mount the host's /sys/fs/cgroup") {
			t.Errorf("%s: got %v", dir, err)
		}
	}
}

func TestOnlyTheKeyGetsAnAnswer(t *testing.T) {
	h := newHost(t, layouts["v2 systemd"])
	listener := must.Value(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Run(ctx, h.config, listener) }()
	defer func() {
		cancel()
		must.OK(t, <-ended)
	}()

	client := protocol.Client{Transport: new(http.Transport), Addr: netip.MustParseAddrPort(listener.Addr().String())}
	for _, client.Key = range []string{"", "ke", "key2", "KEY"} {
		_, usageErr := client.Usage(ctx, []string{id("0")})
		_, killsErr := client.Kills(ctx, []string{id("0")})
		if got := fmt.Sprint(usageErr, killsErr); strings.Count(got, "401") != 2 {
			t.Errorf("with the key %q: %s", client.Key, got)
		}
	}
	client.Key = "key"
	if got, err := client.Kills(ctx, []string{id("0"), "../../etc", ""}); err != nil || len(got) != 1 || got[id("0")] != protocol.NotKilled {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAGroupsComingAndGoingAreSignalled(t *testing.T) {
	eachLayout(t, func(t *testing.T, h *host) {
		h.start()
		for _, change := range []func(){func() { h.set("a", figures{}) }, func() { h.remove("a") }} {
			changed := must.Value(watchDirs(t.Context(), h.node.parentDirs()))
			change()
			select {
			case <-changed:
			case <-time.After(time.Minute):
				t.Fatal("there was no signal")
			}
		}
	})
}
