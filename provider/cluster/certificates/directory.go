package certificates

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	reloadInterval = 2 * time.Second
	maxFileSize    = 1 << 20
	// removalGrace covers a replacement that removes the file first.
	removalGrace = 30 * time.Second
)

// Directory is the operator's own certificates. A file's name does not matter: keys and certificates are paired by what they hold.
type Directory struct {
	path   string
	logger hclog.Logger
	byName atomic.Pointer[map[string][]*tls.Certificate]

	// Only reload uses these. All are by path.
	seenAt   map[string]time.Time
	contents map[string][]byte
	pairs    map[string]*tls.Certificate
}

// OpenDirectory reads the files in a directory, and in those directly beneath it.
func OpenDirectory(path string, logger hclog.Logger) (*Directory, error) {
	d := &Directory{path: path, logger: logger, seenAt: map[string]time.Time{}}
	d.byName.Store(new(map[string][]*tls.Certificate))
	if err := d.reload(); err != nil {
		return nil, fmt.Errorf("public_cert_dir must name a directory that the provider can read: %w", err)
	}
	return d, nil
}

// Run reads the directory again as it changes, until ctx ends.
func (d *Directory) Run(ctx context.Context) {
	for failing := false; pace.Sleep(ctx, pace.UntilNext(reloadInterval)); {
		err := d.reload()
		if err != nil && !failing {
			d.logger.Warn("cannot read public_cert_dir; its last certificates stay in use", "error", err)
		}
		failing = err != nil
	}
}

// find prefers a valid certificate, then one that names the host to a wildcard, then the last to expire.
func (d *Directory) find(host string) *tls.Certificate {
	if d == nil {
		return nil
	}
	byName := *d.byName.Load()
	_, parent, _ := strings.Cut(host, ".")
	candidates := slices.Concat(byName[host], byName["*."+parent])
	if len(candidates) == 0 {
		return nil
	}
	return candidates[max(0, slices.IndexFunc(candidates, valid))]
}

func (d *Directory) reload() error {
	contents := map[string][]byte{}
	if err := d.readFiles(d.path, contents); err != nil {
		return err
	}
	for path := range contents {
		d.seenAt[path] = time.Now()
	}
	maps.DeleteFunc(d.seenAt, func(_ string, at time.Time) bool { return time.Since(at) > removalGrace })
	for path := range d.seenAt {
		if _, present := contents[path]; !present {
			contents[path] = d.contents[path]
		}
	}
	if maps.EqualFunc(contents, d.contents, bytes.Equal) {
		return nil
	}
	keys, pairs, byName := findKeys(contents), map[string]*tls.Certificate{}, map[string][]*tls.Certificate{}
	for path, content := range contents {
		pair, err := keys.pair(content)
		if err != nil {
			d.logger.Warn("a file in public_cert_dir cannot be used as it is", "file", path, "error", err)
		}
		// A certificate and its key are not replaced at the same moment, nor is a file written in one.
		if pair == nil {
			pair = d.pairs[path]
		}
		if pairs[path] = pair; pair != nil {
			for _, name := range pair.Leaf.DNSNames {
				byName[strings.ToLower(name)] = append(byName[strings.ToLower(name)], pair)
			}
		}
	}
	for _, candidates := range byName {
		slices.SortFunc(candidates, betterFirst)
	}
	d.contents, d.pairs = contents, pairs
	d.byName.Store(&byName)
	return nil
}

// betterFirst takes the file with the whole chain, where another has the same certificate alone.
func betterFirst(a, b *tls.Certificate) int {
	if order := b.Leaf.NotAfter.Compare(a.Leaf.NotAfter); order != 0 {
		return order
	}
	return len(b.Certificate) - len(a.Certificate)
}

// readFiles follows links, which is how certbot and mounted secrets show their files.
func (d *Directory) readFiles(directory string, contents map[string][]byte) error {
	entries, err := os.ReadDir(directory)
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		info, err := os.Stat(path)
		switch {
		case err != nil:
		case info.IsDir() && directory == d.path:
			err = d.readFiles(path, contents)
		case info.Mode().IsRegular() && info.Size() <= maxFileSize:
			contents[path], err = ReadPEM(path)
		}
		// One bad entry must not keep the others from being read.
		if err != nil {
			if _, known := d.contents[path]; !known {
				d.logger.Warn("cannot read an entry of public_cert_dir", "error", err)
			}
			contents[path] = nil
		}
	}
	return err
}
