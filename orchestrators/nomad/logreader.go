package nomad

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

// logChunk is the most that one request reads. A slow caller therefore holds no connection.
const logChunk = 512 << 10

// logReader merges a task's stdout and stderr by the times of their lines.
type logReader struct {
	store          logStore
	created, since time.Time
	streams        [2]*logStream
}

// position is a place in a stream's files.
type position struct {
	number int
	offset int64
}

// logStream is a reader's progress through stdout or stderr.
type logStream struct {
	files    []logFile
	next     position
	splitter *lines.Splitter
	// written is the latest that the bytes given to splitter can have been written.
	written time.Time
	ready   []orchestrators.LogLine
}

func newLogReader(store logStore, created, since time.Time) *logReader {
	return &logReader{store: store, created: created, since: since}
}

func (r *logReader) startAt(files [2][]logFile, starts [2]position) {
	for i := range r.streams {
		s := &logStream{files: files[i], next: starts[i]}
		s.splitter = lines.NewSplitter(func(text string) error {
			if at, keep := lineTime(text, r.created, s.written, r.since); keep {
				s.ready = append(s.ready, orchestrators.LogLine{Time: at, Text: text})
			}
			return nil
		})
		r.streams[i] = s
	}
}

// readPast emits what has been written so far, or only its last tail lines.
// A line that has no ending yet is held back, unless this is the last read.
func (r *logReader) readPast(ctx context.Context, tail int, last bool, emit func(orchestrators.LogLine) error) error {
	files, err := r.store.list(ctx)
	if err != nil {
		return err
	}
	var starts [2]position
	surplus := 0
	if tail > 0 {
		for i := range starts {
			if starts[i], err = r.tailStart(ctx, files[i], tail); err != nil {
				return err
			}
		}
		// Counting in a pass of its own keeps memory bounded whatever the tail.
		surplus = -tail
		r.startAt(files, starts)
		if err := r.merge(ctx, last, func(orchestrators.LogLine) error { surplus++; return nil }); err != nil {
			return err
		}
	}
	r.startAt(files, starts)
	return r.merge(ctx, last, func(line orchestrators.LogLine) error {
		if surplus--; surplus >= 0 {
			return nil
		}
		return emit(line)
	})
}

// readNew emits what has been written since the previous read, and reports whether there was any.
func (r *logReader) readNew(ctx context.Context, last bool, emit func(orchestrators.LogLine) error) (grew bool, err error) {
	files, err := r.store.list(ctx)
	if err != nil {
		return false, err
	}
	now := time.Now()
	for i, s := range r.streams {
		s.files = files[i]
		for j := range s.files {
			s.files[j].modified = now
		}
		_, unread := s.current()
		grew = grew || unread
	}
	return grew, r.merge(ctx, last, emit)
}

// tailStart returns a position that has at least tail whole lines after it, if the files do.
func (r *logReader) tailStart(ctx context.Context, files []logFile, tail int) (position, error) {
	// One ending closes the line before the tail, and one line may be unfinished.
	endings, scanned := 0, int64(0)
	for _, file := range slices.Backward(files) {
		for end := file.size; end > 0; {
			start := max(0, end-min(logChunk, max(scanned, 16<<10)))
			data, err := r.store.read(ctx, file.name, start, end-start)
			if err != nil {
				return position{}, err
			}
			for cut := bytes.LastIndexByte(data, '\n'); cut >= 0; cut = bytes.LastIndexByte(data[:cut], '\n') {
				if endings++; endings > tail {
					return position{file.number, start + int64(cut) + 1}, nil
				}
			}
			// Long lines are emitted in pieces, so this many bytes are enough lines too.
			if scanned += end - start; scanned/(orchestrators.MaxLogLineBytes+2)-1 > int64(tail) {
				return position{file.number, start}, nil
			}
			end = start
		}
	}
	return position{}, nil
}

func (r *logReader) merge(ctx context.Context, last bool, emit func(orchestrators.LogLine) error) error {
	for {
		var first *logStream
		for _, s := range r.streams {
			if err := r.fill(ctx, s, last); err != nil {
				return err
			}
			if len(s.ready) > 0 && (first == nil || s.ready[0].Time.Before(first.ready[0].Time)) {
				first = s
			}
		}
		if first == nil {
			return nil
		}
		if err := emit(first.ready[0]); err != nil {
			return err
		}
		first.ready = first.ready[1:]
	}
}

// fill reads until the stream has a line ready or its files are used up.
func (r *logReader) fill(ctx context.Context, s *logStream, last bool) error {
	for len(s.ready) == 0 {
		file, unread := s.current()
		if !unread && last {
			return s.splitter.Flush()
		}
		if !unread {
			return nil
		}
		data, err := r.store.read(ctx, file.name, s.next.offset, min(logChunk, file.size-s.next.offset))
		if err != nil {
			return err
		}
		if s.next.offset += int64(len(data)); len(data) == 0 {
			s.next.offset = file.size
		}
		s.written = file.modified
		if _, err := s.splitter.Write(data); err != nil {
			return err
		}
	}
	return nil
}

// current moves on to the file that holds the next unread byte, if there is one.
func (s *logStream) current() (logFile, bool) {
	for _, file := range s.files {
		if file.number > s.next.number {
			s.next = position{number: file.number}
		}
		if file.number == s.next.number && s.next.offset < file.size {
			return file, true
		}
	}
	return logFile{}, false
}
