// Package source reads the tar archive that a client sends to be built.
// Nothing is unpacked: BuildKit gets each file from its place in the archive.
package source

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// MaxFiles is how many entries an archive may have, counting the folders that their paths imply.
const MaxFiles = 100_000

const (
	contextFolder = "context"
	configFile    = "com.openfaas.docker.config"
	secretsFile   = "com.openfaas.secrets"
	ignoreFile    = ".dockerignore"

	maxSideFile = 1 << 20
	maxPath     = 1024
)

// Config is what the client asks for.
type Config struct {
	Image     string            `json:"image"`
	BuildArgs map[string]string `json:"buildArgs"`
	Platforms []string          `json:"platforms"`
	SkipPush  bool              `json:"skipPush"`
}

// Archive is a request to build.
type Archive struct {
	Config  Config
	Context *Context
	// SealedSecrets is empty if the build has no secrets.
	SealedSecrets []byte

	dockerfile, ignore []byte
}

// Read checks an archive and lists its files, which are read from data later.
// It tells admit of the files that it adds to the list, and ends with any error of that.
func Read(ctx context.Context, data *io.SectionReader, admit func(files int) error) (*Archive, error) {
	r := reader{data: data, entries: tar.NewReader(data), context: newContext(data), buffer: make([]byte, 64<<10)}
	for count := 0; ctx.Err() == nil; count++ {
		header, err := r.entries.Next()
		if errors.Is(err, io.EOF) {
			return r.finish()
		} else if err != nil {
			return nil, fmt.Errorf("the request is not a whole, uncompressed tar archive: %w", err)
		}
		before := r.context.files
		if err := r.take(header); err != nil {
			return nil, fmt.Errorf("%.200q %w", header.Name, err)
		}
		if count >= MaxFiles || r.context.files > MaxFiles {
			return nil, fmt.Errorf("the context has more than %d files", MaxFiles)
		}
		if err := admit(r.context.files - before); err != nil {
			return nil, err
		}
	}
	return nil, context.Cause(ctx)
}

type reader struct {
	data            *io.SectionReader
	entries         *tar.Reader
	context         *Context
	config, secrets []byte
	buffer          []byte
}

// take returns errors that complete a sentence about the entry.
func (r *reader) take(header *tar.Header) (err error) {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	if len(header.Name) > maxPath || len(header.Linkname) > maxPath {
		return fmt.Errorf("has a path of more than %d bytes", maxPath)
	}
	if path.IsAbs(header.Name) || slices.Contains(strings.Split(header.Name, "/"), "..") {
		return errors.New("leaves the context")
	}
	switch name := path.Clean(header.Name); name {
	case configFile:
		r.config, err = r.sideFile(header)
	case secretsFile:
		r.secrets, err = r.sideFile(header)
	default:
		if name, ok := inContext(name); ok {
			return r.contextFile(name, header)
		}
	}
	return err
}

func inContext(name string) (string, bool) { return strings.CutPrefix(name, contextFolder+"/") }

func (r *reader) sideFile(header *tar.Header) ([]byte, error) {
	if header.Size > maxSideFile {
		return nil, errors.New("is larger than 1 MiB")
	}
	content, err := io.ReadAll(r.entries)
	if err != nil {
		return nil, fmt.Errorf("is cut short: %w", err)
	}
	return content, nil
}

func (r *reader) contextFile(name string, header *tar.Header) error {
	f := &file{mode: plainMode(header.FileInfo().Mode()), modified: header.ModTime}
	switch {
	case isSparse(header):
		return errors.New("is a sparse file: make the archive without --sparse")
	case header.Typeflag == tar.TypeDir:
		f.children = map[string]*file{}
	case header.Typeflag == tar.TypeSymlink:
		f.link = header.Linkname
	case header.Typeflag == tar.TypeLink:
		target, ok := inContext(path.Clean(header.Linkname))
		original := r.context.find(target)
		if !ok || original == nil || original.mode.IsDir() {
			return errors.New("is a hard link to no file of the context")
		}
		*f = *original
	case header.Typeflag == tar.TypeReg:
		if err := r.readContent(f); err != nil {
			return fmt.Errorf("is cut short: %w", err)
		}
	default:
		return errors.New("is not a file, a folder or a link")
	}
	return r.context.add(name, f)
}

func isSparse(header *tar.Header) bool {
	return header.Typeflag == tar.TypeGNUSparse || slices.ContainsFunc(slices.Collect(maps.Keys(header.PAXRecords)), func(key string) bool {
		return strings.HasPrefix(key, "GNU.sparse.")
	})
}

func (r *reader) readContent(f *file) (err error) {
	if f.offset, err = r.data.Seek(0, io.SeekCurrent); err != nil {
		return err
	}
	hash := sha256.New()
	if f.size, err = io.CopyBuffer(hash, r.entries, r.buffer); err != nil {
		return err
	}
	hash.Sum(f.sum[:0])
	// BuildKit keeps its last copy of a file whose size and time are the same, and an archive's
	// times are whole seconds. Nanoseconds taken from the content let no quick edit go unseen.
	f.modified = time.Unix(f.modified.Unix(), int64(binary.BigEndian.Uint64(f.sum[:])%1e9))
	return nil
}

func (r *reader) finish() (_ *Archive, err error) {
	archive := &Archive{Context: r.context, SealedSecrets: r.secrets}
	if r.config == nil {
		return nil, errors.New("the archive has no " + configFile)
	}
	if err := json.Unmarshal(r.config, &archive.Config); err != nil {
		return nil, fmt.Errorf("%s: %w", configFile, err)
	}
	if err := r.context.checkLinks(); err != nil {
		return nil, err
	}
	name := "Dockerfile"
	if r.context.find(name) == nil {
		name = "dockerfile"
	}
	if archive.dockerfile, err = r.context.readFirst(name); err != nil {
		return nil, err
	} else if archive.dockerfile == nil {
		return nil, errors.New("the archive has no " + contextFolder + "/Dockerfile")
	}
	archive.ignore, err = r.context.readFirst(name+ignoreFile, ignoreFile)
	return archive, err
}
