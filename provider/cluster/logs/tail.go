package logs

const (
	maxTailBytes = 8 << 20
	// lineOverhead is about what a held line costs beside its text.
	lineOverhead = 64
)

// tail passes on the last keep lines, or all at once if keep is zero. Where
// those lines outgrow maxTailBytes it passes on too many, rather than too few.
type tail struct {
	sink  Sink
	keep  int
	held  []Line
	bytes int
}

func (t *tail) add(line Line) error {
	if t.keep == 0 {
		return t.sink.Write(line)
	}
	t.held = append(t.held, line)
	t.bytes += len(line.Text) + lineOverhead
	if len(t.held) > t.keep {
		t.takeOldest()
	}
	return t.writeDownTo(maxTailBytes)
}

func (t *tail) finish() error { return t.writeDownTo(0) }

func (t *tail) writeDownTo(bytes int) error {
	for t.bytes > bytes {
		if err := t.sink.Write(t.takeOldest()); err != nil {
			return err
		}
	}
	return nil
}

func (t *tail) takeOldest() Line {
	line := t.held[0]
	t.held[0], t.held = Line{}, t.held[1:]
	t.bytes -= len(line.Text) + lineOverhead
	return line
}
