package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tonistiigi/fsutil"
	"github.com/tonistiigi/fsutil/types"
)

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

// Context is the tree of files that a Dockerfile may copy from. It is an fsutil.FS.
type Context struct {
	archive io.ReaderAt
	root    *file
	files   int
}

type file struct {
	mode     fs.FileMode
	modified time.Time

	children map[string]*file // of a folder
	link     string           // of a symbolic link

	offset, size int64 // of a regular file's content in the archive
	sum          [sha256.Size]byte
}

func newContext(archive io.ReaderAt) *Context { return &Context{archive: archive, root: newFolder()} }

func newFolder() *file {
	return &file{mode: fs.ModeDir | 0o755, modified: time.Unix(0, 0), children: map[string]*file{}}
}

// add makes the folders above a file where the archive has not. As in tar, a later entry replaces an earlier one.
func (c *Context) add(name string, f *file) error {
	folder, names := c.root, strings.Split(name, "/")
	for _, name := range names[:len(names)-1] {
		if folder.children[name] == nil {
			folder.children[name] = newFolder()
			c.files++
		}
		if folder = folder.children[name]; !folder.mode.IsDir() {
			return errors.New("lies under a file or a link")
		}
	}
	base := names[len(names)-1]
	if old := folder.children[base]; old == nil {
		c.files++
	} else if old.mode.IsDir() != f.mode.IsDir() {
		return errors.New("is both a folder and a file")
	} else {
		f.children = old.children
	}
	folder.children[base] = f
	return nil
}

// find follows no link. It returns nil if there is no such file.
func (c *Context) find(name string) *file {
	f := c.root
	for name := range strings.SplitSeq(name, "/") {
		if f != nil && name != "" {
			f = f.children[name]
		}
	}
	return f
}

// walk visits a file and all beneath it, in the order of fs.WalkDir. The root has no name, and is left out.
func (f *file) walk(name string, visit func(string, *file) error) error {
	if name != "" {
		if err := visit(name, f); errors.Is(err, fs.SkipDir) && f.mode.IsDir() {
			return nil
		} else if err != nil {
			return err
		}
	}
	for _, child := range slices.Sorted(maps.Keys(f.children)) {
		if err := f.children[child].walk(path.Join(name, child), visit); errors.Is(err, fs.SkipDir) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *Context) checkLinks() error {
	return c.root.walk("", func(name string, f *file) error {
		if f.mode.Type() != fs.ModeSymlink {
			return nil
		}
		if _, err := c.follow(name); err != nil {
			return fmt.Errorf("the link %.200q to %.200q %w", name, f.link, err)
		}
		return nil
	})
}

// follow resolves a path as the kernel would, since ".." after a link is not what it reads as.
// A part that does not exist counts as a folder.
func (c *Context) follow(name string) (*file, error) {
	trail, rest, links := []*file{c.root}, strings.Split(name, "/"), 0
	for len(rest) > 0 {
		part := rest[0]
		rest = rest[1:]
		next := trail[len(trail)-1].children[part]
		switch {
		case part == "" || part == ".":
		case part == ".." && len(trail) > 1:
			trail = trail[:len(trail)-1]
		case part == ".." || next != nil && path.IsAbs(next.link):
			return nil, errors.New("leaves the context")
		case next == nil:
			trail = append(trail, &file{mode: fs.ModeDir})
		case next.mode.Type() != fs.ModeSymlink:
			trail = append(trail, next)
		case links == maxLinks:
			return nil, errors.New("goes round in a loop")
		default:
			links++
			rest = append(strings.Split(next.link, "/"), rest...)
		}
	}
	return trail[len(trail)-1], nil
}

// readFirst reads the first of the names that leads to a regular file. It returns nil if none does.
func (c *Context) readFirst(names ...string) ([]byte, error) {
	for _, name := range names {
		f, err := c.follow(name)
		if err != nil || !f.mode.IsRegular() {
			continue
		}
		if f.size > maxSideFile {
			return nil, fmt.Errorf("%s is larger than 1 MiB", name)
		}
		return io.ReadAll(io.NewSectionReader(c.archive, f.offset, f.size))
	}
	return nil, nil
}

// Walk lists the target and all beneath it. A target that does not exist lists nothing.
func (c *Context) Walk(ctx context.Context, target string, visit fs.WalkDirFunc) error {
	target = path.Join("/", target)[1:]
	start := c.find(target)
	if start == nil {
		return nil
	}
	err := start.walk(target, func(name string, f *file) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		stat := &types.Stat{Path: name, Mode: uint32(f.mode), Size: f.size, ModTime: f.modified.UnixNano(), Linkname: f.link}
		return visit(name, &fsutil.DirEntryInfo{Stat: stat}, nil)
	})
	if errors.Is(err, fs.SkipDir) || errors.Is(err, fs.SkipAll) {
		return nil
	}
	return err
}

// Open reads a regular file.
func (c *Context) Open(name string) (io.ReadCloser, error) {
	f := c.find(name)
	if f == nil || !f.mode.IsRegular() {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return io.NopCloser(io.NewSectionReader(c.archive, f.offset, f.size)), nil
}
