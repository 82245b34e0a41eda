package builder

import (
	"context"
	"fmt"
	"time"

	"github.com/docker/go-units"
	disks "github.com/moby/buildkit/util/disk"
)

const (
	diskInterval = 100 * time.Millisecond
	// trimDelay lets builds that come together share one pass over the cache, and a cancelled step let go of its files.
	trimDelay   = 3 * time.Second
	trimTimeout = 10 * time.Minute
)

// disk keeps builds from filling the disk that they share with the node's containers.
type disk struct {
	config Config
	kit    BuildKit
	grown  chan struct{}
}

func newDisk(config Config, kit BuildKit) *disk {
	return &disk{config: config, kit: kit, grown: make(chan struct{}, 1)}
}

func (d *disk) check() error {
	stat, err := disks.GetDiskStat(d.config.Dir)
	if err != nil {
		return fmt.Errorf("build_dir: %w", err)
	}
	if stat.Available < d.config.MinFreeDisk {
		return fmt.Errorf("the builder's disk has less than min_free_disk (%s) left", units.BytesSize(float64(d.config.MinFreeDisk)))
	}
	return nil
}

// fits refuses a request before it makes the disk short, which would fail the builds that are running.
// It needs room for the part that is not written yet, and for BuildKit's copy of the whole.
func (d *disk) fits(size, unwritten int64) error {
	stat, err := disks.GetDiskStat(d.config.Dir)
	if err != nil {
		return fmt.Errorf("build_dir: %w", err)
	}
	if stat.Available-unwritten-size < d.config.MinFreeDisk {
		return fmt.Errorf("this request would leave the builder's disk less than min_free_disk (%s)", units.BytesSize(float64(d.config.MinFreeDisk)))
	}
	return nil
}

// guard returns a context that ends when the disk is short.
func (d *disk) guard(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	check := func() {
		if err := d.check(); err != nil {
			cancel(err)
			d.cacheGrew()
		}
	}
	check()
	go func() {
		for ticks := time.Tick(diskInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				check()
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// cacheGrew asks for a trim soon.
func (d *disk) cacheGrew() {
	select {
	case d.grown <- struct{}{}:
	default:
	}
}

// trimCache holds the cache to its limit, and empties it when the disk is short, until the context ends.
func (d *disk) trimCache(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.grown:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(trimDelay):
		}
		keep := d.config.MaxCache
		if d.check() != nil {
			keep = 0
		}
		trimming, cancel := context.WithTimeout(ctx, trimTimeout)
		if err := d.kit.Prune(trimming, keep); err != nil && ctx.Err() == nil {
			d.config.Logger.Warn("the build cache was not trimmed", "error", err)
		}
		cancel()
	}
}
