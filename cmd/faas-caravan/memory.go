package main

import (
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// goShare leaves the remainder of a cgroup's limit to the program's code and the kernel's socket buffers.
	goShare = 0.7
	// maxUnlimited is the most that stands in for the limit of a cgroup that has none.
	maxUnlimited = 2 << 30
)

// limitMemory sets Go's memory limit, unless GOMEMLIMIT has, and returns it.
func limitMemory() (int64, error) {
	limit, err := memlimit.Set(memlimit.WithRatio(goShare), memlimit.WithProvider(memlimit.ApplyFallback(memlimit.FromCgroup, halfOfMachine)))
	if err != nil {
		return 0, fmt.Errorf("cannot find how much memory there is (%w): set GOMEMLIMIT, like 400MiB", err)
	}
	return limit, nil
}

func halfOfMachine() (uint64, error) {
	total, err := memlimit.FromSystem()
	return min(total/2, maxUnlimited), err
}
