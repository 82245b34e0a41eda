//go:build bench

package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// startBuilder leaves the engine with none of the benchmark's images or cache.
func startBuilder(b *testing.B) *harness.Builder {
	engine := cluster.Second.Engine
	builder := cluster.StartBuilder(b, cluster.Second)
	builder.Build(b, harness.NewSource(b, `RUN ["/step", "say", "the base image is here"]`)).WantSuccess(b)
	b.Cleanup(func() {
		ctx := context.WithoutCancel(b.Context())
		for _, built := range must.Value(engine.ImageList(ctx, image.ListOptions{Filters: filters.NewArgs(filters.Arg("label", "bench=builds"))})) {
			must.Value(engine.ImageRemove(ctx, built.ID, image.RemoveOptions{Force: true}))
		}
		must.Value(engine.BuildCachePrune(ctx, build.CachePruneOptions{All: true}))
	})
	return builder
}

// The build is shaped as a template's: 10 MiB of dependencies, then 200 files with the handler, then a step that depends on them.
// Its steps take almost no time, so what differs is what the two sides add.
func BenchmarkBuilds(b *testing.B) {
	builder := startBuilder(b)
	sides := []func(*harness.Source){
		func(s *harness.Source) { builder.Build(b, s).WantSuccess(b) },
		func(s *harness.Source) {
			for _, args := range [][]string{{"build", "--tag", s.Image, s.Dir}, {"push", s.Image}} {
				command := exec.CommandContext(b.Context(), "docker", args...)
				command.Env = append(os.Environ(), "DOCKER_BUILDKIT=1", "DOCKER_HOST="+cluster.Second.EngineURL)
				if output, err := command.CombinedOutput(); err != nil {
					b.Fatalf("%s: %v\n%s", command, err, output)
				}
			}
		},
	}
	var cold, changed, unchanged [2][]time.Duration
	for round := range 9 {
		for turn := range sides {
			side := (round + turn) % 2
			source := harness.NewSource(b, `LABEL bench=builds`, `RUN ["/step", "fill", "10"]`, `COPY function .`, `RUN ["/step", "stamp", "/compiled"]`)
			for file := range 200 {
				source.Write(b, fmt.Sprint("function/", file), rand.Text())
			}
			build := func() { sides[side](source) }
			cold[side] = append(cold[side], timed(build))
			source.Write(b, "function/0", rand.Text())
			changed[side] = append(changed[side], timed(build))
			unchanged[side] = append(unchanged[side], timed(build))
		}
	}
	for i, times := range [][2][]time.Duration{cold, changed, unchanged} {
		ours, docker := median(times[0]), median(times[1])
		row([]string{"Cold", "One line changed", "Nothing changed"}[i], ms(ours), ms(docker), ratio(ours, docker))
	}
}

func BenchmarkBuilderMemory(b *testing.B) {
	builder := startBuilder(b)
	for _, megabytes := range []int64{50, 500} {
		source := harness.NewSource(b, `COPY large .`)
		source.SkipPush = true
		file := must.Value(os.Create(filepath.Join(source.Dir, "large")))
		must.Value(io.CopyN(file, rand.Reader, megabytes*1e6))
		must.OK(b, file.Close())
		took := timed(func() { builder.Build(b, source).WantSuccess(b) })
		status := cluster.Second.Exec(b, "cat", fmt.Sprintf("/proc/%d/status", builder.Inspect(b).State.Pid))
		row(fmt.Sprintf("A context of %d MB", megabytes), "peak memory "+regexp.MustCompile(`VmHWM:\s*(.*)`).FindStringSubmatch(status)[1], ms(took))
	}
}
