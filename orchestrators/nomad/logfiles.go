package nomad

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

const logDirectory = "alloc/logs/"

// logFile is one of the numbered files that a task's stdout or stderr rotates through.
type logFile struct {
	name     string
	number   int
	size     int64
	modified time.Time
}

// logStore holds one task's output.
type logStore interface {
	// list returns the files of stdout and of stderr, oldest first.
	list(ctx context.Context) ([2][]logFile, error)
	// read returns up to length bytes, and none if the file has been rotated away.
	read(ctx context.Context, name string, offset, length int64) ([]byte, error)
}

// allocationFiles reads through the agent that the driver is connected to. The
// SDK's own calls would dial each node.
type allocationFiles struct {
	client *api.Client
	id     string
}

func (f allocationFiles) list(ctx context.Context) (streams [2][]logFile, err error) {
	options := &api.QueryOptions{Params: map[string]string{"path": logDirectory}}
	entries, err := get[[]api.AllocFileInfo](ctx, f.client, "/v1/client/fs/ls/"+f.id, options)
	if err != nil && !filesGone(err) {
		return streams, classify("list the logs of "+f.id, err)
	}
	for i, stream := range []string{api.FSLogNameStdout, api.FSLogNameStderr} {
		for _, entry := range entries {
			suffix, found := strings.CutPrefix(entry.Name, taskName+"."+stream+".")
			if number, err := strconv.Atoi(suffix); found && err == nil && !entry.IsDir {
				streams[i] = append(streams[i], logFile{name: entry.Name, number: number, size: entry.Size, modified: entry.ModTime})
			}
		}
		slices.SortFunc(streams[i], func(a, b logFile) int { return cmp.Compare(a.number, b.number) })
	}
	return streams, nil
}

func (f allocationFiles) read(ctx context.Context, name string, offset, length int64) ([]byte, error) {
	options := &api.QueryOptions{Params: map[string]string{
		"path":   logDirectory + name,
		"offset": strconv.FormatInt(offset, 10),
		"limit":  strconv.FormatInt(length, 10),
	}}
	body, err := f.client.Raw().Response("/v1/client/fs/readat/"+f.id, options.WithContext(ctx))
	if filesGone(err) {
		return nil, nil
	}
	if err != nil {
		return nil, classify("read the logs of "+f.id, err)
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, length))
	return data, classify("read the logs of "+f.id, err)
}

// filesGone reports whether a node has cleaned the files up, or has yet to make them.
func filesGone(err error) bool {
	return answerContains(err, "no such file or directory", "Unknown allocation", "state for allocation")
}
