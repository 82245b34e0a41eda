//go:build bench

package bench

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// The kernel does the counting, for every thread in the proxy's container.
func BenchmarkCountsForEachCall(b *testing.B) {
	if os.Geteuid() != 0 {
		b.Skip("only root may count another user's system calls")
	}
	provider, installation := startProvider(b)
	fn := deployMany(b, provider.Client, 1, cluster.On(cluster.Main))[0]
	secureProvider, secure := startSecureProvider(b, installation)
	mark, load, plain := startNginx(b, findReplicas(b, installation, fn), ""), startWrk(b), provider.InnerURL(b)
	systemCalls := systemCallEvent(b)
	switches := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CONTEXT_SWITCHES}
	nanoseconds := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_TASK_CLOCK}

	row("For each call: faas-caravan; nginx", "System calls", "Context switches", "Allocations", "CPU, µs")
	for _, shape := range []struct {
		title        string
		connections  int
		request      func(prefix string) string
		provider     *harness.Provider
		ours, theirs string
	}{
		{"Tiny replies", 32, tiny, provider, plain, mark.plain},
		{"1 connection", 1, tiny, provider, plain, mark.plain},
		{"1,000 connections", 1000, tiny, provider, plain, mark.plain},
		{"1 KiB each way, chunked", 32, eachWay(1<<10, true), provider, plain, mark.plain},
		{"1 MiB each way", 32, eachWay(1<<20, false), provider, plain, mark.plain},
		{"TLS", 32, tiny, secureProvider, secure, mark.secure},
	} {
		load := load.brief()
		if shape.connections > 32 {
			load.seconds = manySeconds
		}
		forEachCall := func(url string, counters ...counter) []float64 {
			calls := load.run(b, shape.connections, side{url, []string{shape.request("/function/" + fn.Name)}}).calls
			var counts []float64
			for _, stop := range counters {
				counts = append(counts, stop()/calls)
			}
			return counts
		}
		in := shape.provider.Process
		ours := forEachCall(shape.ours, count(b, in, systemCalls), count(b, in, switches), count(b, in, nanoseconds), countGoAllocations(b, shape.provider))
		in = mark.Process
		theirs := forEachCall(shape.theirs, count(b, in, systemCalls), count(b, in, switches), count(b, in, nanoseconds))
		// Each allocation traps to the kernel while it is counted, so that takes a run of its own.
		theirs = append(theirs, forEachCall(shape.theirs, countCAllocations(b, in))...)
		row(shape.title, fmt.Sprintf("%.1f; %.1f", ours[0], theirs[0]), fmt.Sprintf("%.2f; %.2f", ours[1], theirs[1]),
			fmt.Sprintf("%.1f; %.1f", ours[3], theirs[3]), fmt.Sprintf("%.0f; %.0f", ours[2]/1000, theirs[2]/1000))
	}
}

// A counter runs until it is called, once.
type counter func() float64

func count(b *testing.B, process *harness.Process, events ...unix.PerfEventAttr) counter {
	var files []*os.File
	for _, thread := range threadsOf(b, process) {
		for _, event := range events {
			event.Size, event.Bits = uint32(unsafe.Sizeof(event)), unix.PerfBitInherit
			fd, err := unix.PerfEventOpen(&event, thread, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
			must.OK(b, err)
			files = append(files, os.NewFile(uintptr(fd), "counter"))
		}
	}
	return func() (sum float64) {
		for _, file := range files {
			var value uint64
			must.OK(b, binary.Read(file, binary.NativeEndian, &value))
			must.OK(b, file.Close())
			sum += float64(value)
		}
		return sum
	}
}

// threadsOf returns a container's threads as this machine numbers them.
func threadsOf(b *testing.B, process *harness.Process) (threads []int) {
	id := process.Inspect(b).ID
	for _, path := range must.Value(filepath.Glob("/proc/[0-9]*/task/*/cgroup")) {
		// A thread of some other process may have ended.
		if groups, err := os.ReadFile(path); err == nil && strings.Contains(string(groups), id) {
			threads = append(threads, must.Value(strconv.Atoi(filepath.Base(filepath.Dir(path)))))
		}
	}
	if len(threads) == 0 {
		b.Fatalf("no thread is in the cgroup of container %s", id)
	}
	return threads
}

func systemCallEvent(b *testing.B) unix.PerfEventAttr {
	dir := b.TempDir()
	must.OK(b, unix.Mount("tracefs", dir, "tracefs", 0, ""))
	defer func() { must.OK(b, unix.Unmount(dir, 0)) }()
	return unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: readNumber(b, dir+"/events/raw_syscalls/sys_enter/id")}
}

func countGoAllocations(b *testing.B, provider *harness.Provider) counter {
	before := provider.MustMetric(b, "go_memstats_mallocs_total")
	return func() float64 { return provider.MustMetric(b, "go_memstats_mallocs_total") - before }
}

var libcPath = regexp.MustCompile(`/\S+/libc\.so\.6`)

// countCAllocations counts calls to the C library. nginx divides each block that it gets among many objects.
func countCAllocations(b *testing.B, process *harness.Process) counter {
	dir := fmt.Sprint("/proc/", threadsOf(b, process)[0])
	path := dir + "/root" + string(libcPath.Find(must.Value(os.ReadFile(dir+"/maps"))))
	libc, err := elf.Open(path)
	must.OK(b, err)
	defer libc.Close()
	name, text := must.Value(unix.BytePtrFromString(path)), libc.Section(".text")
	var pinner runtime.Pinner
	pinner.Pin(name)
	defer pinner.Unpin()
	var probes []unix.PerfEventAttr
	for _, symbol := range must.Value(libc.DynamicSymbols()) {
		if slices.Contains([]string{"malloc", "calloc", "posix_memalign"}, symbol.Name) {
			probes = append(probes, unix.PerfEventAttr{
				Type: uint32(readNumber(b, "/sys/bus/event_source/devices/uprobe/type")),
				Ext1: uint64(uintptr(unsafe.Pointer(name))), Ext2: symbol.Value - text.Addr + text.Offset,
			})
		}
	}
	return count(b, process, probes...)
}

func readNumber(b *testing.B, path string) uint64 {
	content, err := os.ReadFile(path)
	must.OK(b, err)
	return must.Value(strconv.ParseUint(strings.TrimSpace(string(content)), 10, 64))
}
