package agent

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const idLength = 64

// cgroups reads one version of them. A group is a path from the hierarchy's root,
// and reading one that is gone is an error.
type cgroups interface {
	fmt.Stringer
	// dir is the root of the hierarchy that has the memory controller.
	dir() string
	cpuTime(group string) (time.Duration, error)
	// memory leaves out inactive file cache.
	memory(group string) (int64, error)
	// kills counts the group's processes that were killed for want of memory.
	kills(group string) (uint64, error)
}

// containerID reads a group's name: ID under Docker's cgroupfs driver, and docker-ID.scope under its systemd driver.
func containerID(name string) (id string, ok bool) {
	id = strings.TrimSuffix(strings.TrimPrefix(name, "docker-"), ".scope")
	return id, len(id) == idLength
}

// findParents returns the groups that hold containers, wherever the engine is set
// to put them. The agent is a container too, so the engine's is among them.
func findParents(dir string) (parents []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(group string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil // Groups come and go during the walk.
		}
		if _, ok := containerID(entry.Name()); !ok {
			return nil
		}
		if parent := path.Join("/", path.Dir(group)); !slices.Contains(parents, parent) {
			parents = append(parents, parent)
		}
		return fs.SkipDir
	})
	return parents
}

// listGroups returns the names within a group, in no order.
func listGroups(dir, parent string) ([]string, error) {
	opened, err := os.Open(filepath.Join(dir, parent))
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return opened.Readdirnames(0)
}
