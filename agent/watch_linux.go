package agent

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// watchDirs signals when an entry is made in one of the directories or removed, until ctx ends.
func watchDirs(ctx context.Context, dirs []string) (<-chan struct{}, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("cannot watch cgroups: %w: raise fs.inotify.max_user_instances on the node", err)
	}
	events := os.NewFile(uintptr(fd), "inotify")
	for _, dir := range dirs {
		if _, err := unix.InotifyAddWatch(fd, dir, unix.IN_CREATE|unix.IN_DELETE); err != nil {
			events.Close()
			return nil, fmt.Errorf("cannot watch %s: %w", dir, err)
		}
	}
	context.AfterFunc(ctx, func() { events.Close() })
	changed := make(chan struct{}, 1)
	go func() {
		for unread := make([]byte, 4<<10); ; {
			if _, err := events.Read(unread); err != nil {
				return
			}
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}()
	return changed, nil
}
