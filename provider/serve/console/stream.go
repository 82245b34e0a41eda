package console

import (
	"bufio"
	"encoding/json"
	"net"
	"net/url"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// maxStreams bounds the pages that are kept live. Any other is sent once, and its script asks again.
	maxStreams = 64
	// A page is drawn again after a pause of drawShare times what it took, within these bounds.
	leastPause, mostPause, drawShare = time.Second, 5 * time.Second, 20
	// slowReaderTimeout ends a stream whose browser has stopped reading.
	slowReaderTimeout = 30 * time.Second
	logTail           = 200
)

// events writes server-sent events for as long as the visitor's session lasts.
type events struct {
	out       *bufio.Writer
	conn      net.Conn
	visitor   visitor
	checkedAt time.Time
}

// stream has send run once the handler has returned.
func (r *request) stream(v visitor, send func(*events)) {
	conn := r.Conn()
	r.SetContentType("text/event-stream")
	r.Response.Header.Set("X-Accel-Buffering", "no") // for nginx in front
	// The connection's deadline is changed, so it is not used again.
	r.SetConnectionClose()
	r.Response.ImmediateHeaderFlush = true
	r.SetBodyStreamWriter(func(out *bufio.Writer) { send(&events{out: out, conn: conn, visitor: v}) })
}

// sendEvent writes the data as JSON, in which no text can end the event.
func sendEvent[T string | logLine](e *events, data T) error {
	if err := e.check(); err != nil {
		return err
	}
	encoder := json.NewEncoder(e.out)
	encoder.SetEscapeHTML(false)
	_, _ = e.out.WriteString("data: ") // a failure shows again below
	if err := encoder.Encode(data); err != nil {
		return err
	}
	return e.out.WriteByte('\n')
}

func (e *events) Flush() error { return e.out.Flush() }

// Ping writes a comment. Only a write shows that the browser has gone.
func (e *events) Ping() error {
	if err := e.check(); err != nil {
		return err
	}
	_, _ = e.out.WriteString(":\n\n")
	return e.Flush()
}

func (e *events) check() error {
	if time.Since(e.checkedAt) < leastPause/2 {
		return nil
	}
	if !e.visitor.lasts() {
		return errLoggedOut
	}
	e.checkedAt = time.Now()
	return e.conn.SetWriteDeadline(e.checkedAt.Add(slowReaderTimeout))
}

// streamPage sends a page at once, and again whenever it has changed.
func (c *Console) streamPage(r *request, v visitor, path string) error {
	p, name, found := pageAt(path)
	if !found {
		return errNoPage
	}
	// Like a browser, it passes over a parameter that is malformed.
	query, _ := url.ParseQuery(string(r.URI().QueryString()))
	r.stream(v, func(e *events) {
		live := c.streams.Add(1) <= maxStreams
		defer c.streams.Add(-1)
		for shown := ""; ; {
			began := time.Now()
			html := c.render(p, v, address{name, query})
			pause := min(max(drawShare*time.Since(began), leastPause), mostPause)
			if html != shown && sendEvent(e, html) != nil || e.Ping() != nil || !live {
				return
			}
			shown = html
			time.Sleep(pause)
		}
	})
	return nil
}

type logLine struct {
	Time    time.Time `json:"time"`
	Replica string    `json:"replica"`
	Text    string    `json:"text"`
}

// Write implements logs.Sink.
func (e *events) Write(line logs.Line) error {
	return sendEvent(e, logLine{line.Time, shortID(line.Instance), line.Text})
}

func (c *Console) streamLogs(r *request, v visitor, name string) error {
	id, err := spec.ParseQualifiedID(name, "")
	if err != nil {
		return err
	}
	lines, err := v.api.FollowLogs(id, logTail)
	if err == nil {
		r.stream(v, func(e *events) { lines.Send(e) })
	}
	return err
}
