package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"

	"github.com/moby/patternmatcher/ignorefile"
	"github.com/tonistiigi/fsutil"
)

// Digest is the same for two archives that give BuildKit the same files. File times, owners,
// the order of entries and what .dockerignore leaves out play no part.
func (a *Archive) Digest(ctx context.Context) (string, error) {
	patterns, err := ignorefile.ReadAll(bytes.NewReader(a.ignore))
	if err != nil {
		return "", fmt.Errorf("%s: %w", ignoreFile, err)
	}
	// BuildKit's client filters with the same call.
	sent, err := fsutil.NewFilterFS(a.Context, &fsutil.FilterOpt{ExcludePatterns: patterns})
	if err != nil {
		return "", fmt.Errorf("%s: %w", ignoreFile, err)
	}
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %q\n", a.dockerfile, a.ignore) // they count even if they are ignored
	err = sent.Walk(ctx, "/", func(name string, _ fs.DirEntry, err error) error {
		if err == nil {
			f := a.Context.find(name)
			_, err = fmt.Fprintf(hash, "%q %o %q %x\n", name, uint32(f.mode), f.link, f.sum)
		}
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// plainMode keeps what Git keeps of a mode, so that a checkout's umask changes no image.
func plainMode(mode fs.FileMode) fs.FileMode {
	switch {
	case mode.Type() == fs.ModeSymlink:
		return fs.ModeSymlink | 0o777
	case mode.IsDir() || mode&0o100 != 0:
		return mode.Type() | 0o755
	default:
		return 0o644
	}
}
