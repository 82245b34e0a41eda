package images

import (
	"cmp"
	"regexp"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// maxPlatforms keeps an image from filling its function's record.
const maxPlatforms = 16

var (
	platformWord = regexp.MustCompile(`^[a-z0-9_]{1,16}$`)
	// archAliases are the other names by which the engines know an architecture.
	archAliases = map[string]string{"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i386": "386", "armhf": "arm", "armel": "arm"}
)

// platformsOf lists the platforms of an index's entries. Where it cannot list
// them all it lists none, so that no node which could run the image is ruled out.
func platformsOf(entries ...v1.Descriptor) []orchestrators.Platform {
	var platforms []orchestrators.Platform
	for _, entry := range entries {
		if entry.Platform == nil {
			return nil
		}
		arch := strings.ToLower(entry.Platform.Architecture)
		platform := orchestrators.Platform{OS: strings.ToLower(entry.Platform.OS), Arch: cmp.Or(archAliases[arch], arch)}
		switch {
		case platform.OS == "unknown", platform.Arch == "unknown": // an attestation
		case slices.Contains(platforms, platform):
		case !platformWord.MatchString(platform.OS), !platformWord.MatchString(platform.Arch), len(platforms) == maxPlatforms:
			return nil
		default:
			platforms = append(platforms, platform)
		}
	}
	slices.SortFunc(platforms, func(a, b orchestrators.Platform) int {
		return cmp.Or(cmp.Compare(a.OS, b.OS), cmp.Compare(a.Arch, b.Arch))
	})
	return platforms
}

// likeliest returns the entry of an index that the nodes are most likely to run.
func likeliest(entries []v1.Descriptor) v1.Descriptor {
	rank := func(platform *v1.Platform) int {
		switch {
		case platform == nil:
			return 1
		case platform.OS != "linux":
			return 0
		case platform.Architecture != runtime.GOARCH:
			return 2
		}
		return 3
	}
	return slices.MaxFunc(entries, func(a, b v1.Descriptor) int { return rank(a.Platform) - rank(b.Platform) })
}
