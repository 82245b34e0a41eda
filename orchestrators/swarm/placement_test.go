package swarm

import (
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestImagesMatchTheNodesThatCanRunThem(t *testing.T) {
	all := []string{"aarch64", "armv6l", "armv7l", "i686", "riscv64", "x86_64"}
	nodes := nodesByID{}
	for _, arch := range all {
		nodes[arch] = swarm.Node{Description: swarm.NodeDescription{Hostname: arch, Platform: swarm.Platform{OS: "linux", Architecture: arch}}}
	}
	for built, want := range map[string][]string{
		"":                        all,
		"linux/":                  all,
		"linux/amd64":             {"x86_64"},
		"linux/arm64":             {"aarch64"},
		"linux/arm":               {"aarch64", "armv6l", "armv7l"},
		"linux/386":               {"i686", "x86_64"},
		"linux/riscv64":           {"riscv64"},
		"linux/amd64 linux/arm64": {"aarch64", "x86_64"},
		"windows/amd64":           nil,
	} {
		var spec orchestrators.WorkloadSpec
		for platform := range strings.FieldsSeq(built) {
			os, arch, _ := strings.Cut(platform, "/")
			spec.Platforms = append(spec.Platforms, orchestrators.Platform{OS: os, Arch: arch})
		}
		if got := nodes.matching(placement(spec)).hostnames(func(swarm.Node) bool { return true }); !slices.Equal(got, want) {
			t.Errorf("%q matches %q, want %q", built, got, want)
		}
	}
}
