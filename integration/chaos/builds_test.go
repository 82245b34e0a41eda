//go:build chaos

package chaos

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/docker/docker/api/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// waitForCacheBelow waits until the main node's build cache holds fewer bytes than that.
func waitForCacheBelow(t *testing.T, limit int64) {
	harness.Eventually(t, harness.Patience, "the build cache to shrink", func() error {
		usage, err := cluster.Main.Engine.DiskUsage(t.Context(), types.DiskUsageOptions{Types: []types.DiskUsageObject{types.BuildCacheObject}})
		var size int64
		for _, record := range usage.BuildCache {
			if !record.Shared {
				size += record.Size
			}
		}
		if size >= limit {
			return fmt.Errorf("it holds %d bytes", size)
		}
		return err
	})
}

func TestBuildThatHangsOrFillsTheDiskFailsNoCall(t *testing.T) {
	fn := cluster.StartProvider(t, cluster.NewInstallation(t)).DeployReady(t, cluster.On(cluster.Main), harness.Abrupt)
	load := fn.StartLoad(t, harness.LoadOptions{})

	hanging := harness.NewSource(t, `RUN ["/step", "sleep", "10m"]`)
	cluster.StartBuilder(t, cluster.Main, "build_timeout=5s").Build(t, hanging).WantFailure(t, "build_timeout")

	free := must.Value(strconv.ParseInt(strings.Fields(cluster.Main.Exec(t, "df", "--block-size=1M", "--output=avail", "/var/lib/docker"))[1], 10, 64))
	builder := cluster.StartBuilder(t, cluster.Main, fmt.Sprintf("min_free_disk=%dMi", free-500))
	builder.Build(t, harness.NewSource(t, `RUN ["/step", "fill", "2000"]`)).WantFailure(t, "min_free_disk")
	waitForCacheBelow(t, 100<<20)
	builder.Build(t, harness.NewSource(t, `RUN ["/step", "fill", "1"]`)).WantSuccess(t)
	load.Stop().WantNoFailure(t)
}

func TestBuildCacheIsTrimmedAndTheDigestStays(t *testing.T) {
	builder := cluster.StartBuilder(t, cluster.Main, "max_cache=10Mi")
	source := harness.NewSource(t, `RUN ["/step", "fill", "50"]`)
	builder.Build(t, source).WantSuccess(t)
	digest := source.Pushed(t).Digest.String()
	waitForCacheBelow(t, 10<<20)
	builder.Build(t, source).WantSuccess(t, digest)
}
