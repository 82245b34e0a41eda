package agent

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/containerd/cgroups/v3/cgroup1"
	v1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	"github.com/containerd/cgroups/v3/cgroup2"
	v2 "github.com/containerd/cgroups/v3/cgroup2/stats"
)

func openCgroups(dir string) (cgroups, error) {
	if _, err := os.Stat(filepath.Join(dir, "cgroup.controllers")); err == nil {
		return version2(dir), nil
	}
	return version1(dir), nil
}

func lessCache(usage, inactiveFile uint64) int64 { return int64(usage - min(usage, inactiveFile)) }

// version1 is a directory with a hierarchy for each controller.
type version1 string

func (version1) String() string { return "v1" }

func (v version1) dir() string { return filepath.Join(string(v), string(cgroup1.Memory)) }

func (v version1) cpuTime(group string) (time.Duration, error) {
	stats := v1.Metrics{CPU: &v1.CPUStat{Usage: &v1.CPUUsage{}}}
	err := cgroup1.NewCpuacct(string(v)).Stat(group, &stats)
	return time.Duration(stats.CPU.Usage.Total), err
}

func (v version1) memoryStats(group string) (*v1.Metrics, error) {
	stats := new(v1.Metrics)
	return stats, cgroup1.NewMemory(string(v), cgroup1.IgnoreModules("memsw", "kmem", "kmem.tcp")).Stat(group, stats)
}

func (v version1) memory(group string) (int64, error) {
	stats, err := v.memoryStats(group)
	return lessCache(stats.GetMemory().GetUsage().GetUsage(), stats.GetMemory().GetTotalInactiveFile()), err
}

func (v version1) kills(group string) (uint64, error) {
	stats, err := v.memoryStats(group)
	return stats.GetMemoryOomControl().GetOomKill(), err
}

// version2 is the one hierarchy. The library gives zeros for a group that is gone, where one that has run has none.
type version2 string

func (version2) String() string { return "v2" }

func (v version2) dir() string { return string(v) }

func (v version2) stats(group string, mask cgroup2.StatMask) (*v2.Metrics, error) {
	manager, err := cgroup2.Load(group, cgroup2.WithMountpoint(string(v)))
	if err != nil {
		return nil, err
	}
	return manager.StatFiltered(mask)
}

func (v version2) cpuTime(group string) (time.Duration, error) {
	stats, err := v.stats(group, cgroup2.StatCPU)
	if err == nil && stats.CPU.UsageUsec == 0 {
		err = fs.ErrNotExist
	}
	return time.Duration(stats.GetCPU().GetUsageUsec()) * time.Microsecond, err
}

func (v version2) memory(group string) (int64, error) {
	stats, err := v.stats(group, cgroup2.StatMemory)
	if err == nil && stats.Memory.Usage == 0 {
		err = fs.ErrNotExist
	}
	return lessCache(stats.GetMemory().GetUsage(), stats.GetMemory().GetInactiveFile()), err
}

func (v version2) kills(group string) (uint64, error) {
	stats, err := v.stats(group, cgroup2.StatMemoryEvents)
	if err == nil && stats.MemoryEvents == nil {
		err = fs.ErrNotExist
	}
	return stats.GetMemoryEvents().GetOomKill(), err
}
