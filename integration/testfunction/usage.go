package main

import (
	"log"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// burnPeriod is the time over which the burner keeps its rate.
const burnPeriod = 20 * time.Millisecond

var (
	burnMillicores atomic.Int64
	startBurner    sync.Once
)

func burn(c *call) error {
	burnMillicores.Store(int64(c.query.number("millicores", 0)))
	startBurner.Do(func() { go keepBurning() })
	return info(c)
}

// keepBurning goes by the process's CPU time, so it keeps the rate on a busy machine, and makes up for little if it cannot.
func keepBurning() {
	const mostOwed = burnPeriod / 2
	goal, last := cpuTime(), time.Now()
	for range time.Tick(burnPeriod) {
		now, used := time.Now(), cpuTime()
		goal = min(max(goal, used-mostOwed), used+mostOwed) + now.Sub(last)*time.Duration(burnMillicores.Load())/1000
		last = now
		for cpuTime() < goal {
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for other arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// fork runs a child that allocates. If it dies, this exits with 1 as of-watchdog
// does in HTTP mode, or with ?survive=true goes on as it does in the forking modes.
func fork(c *call) error {
	child := exec.Command(os.Args[0], "-allocate", strconv.Itoa(c.query.number("mb", 1)))
	err := child.Run()
	if err != nil && c.query.get("survive") != "true" {
		log.Fatalf("Forked function has terminated: %v", err)
	}
	if err != nil {
		return err
	}
	return info(c)
}

func allocateAsChild(megabytes string) {
	count, err := strconv.Atoi(megabytes)
	if err != nil {
		log.Fatal(err)
	}
	new(function).allocate(count)
}
