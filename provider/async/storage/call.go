package storage

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Stage is what is to be done with a call next. Its values are stored, in subjects.
type Stage string

// The stages of an unfinished call, then those of an ended one. A call waits for its
// next attempt in a stage of its own, so as not to use up its function's concurrency.
const (
	Deliver       Stage = "deliver"
	DeliverLater  Stage = "deliver-later"
	CallBack      Stage = "callback"
	CallBackLater Stage = "callback-later"

	Done      Stage = "done"
	Failed    Stage = "failed"
	Cancelled Stage = "cancelled"
)

// Unfinished lists the stages that have lanes.
var Unfinished = []Stage{Deliver, DeliverLater, CallBack, CallBackLater}

// Ended reports whether nothing is left to do.
func (s Stage) Ended() bool { return s == Done || s == Failed || s == Cancelled }

// Delayed reports whether calls only wait in the stage, until they are due.
func (s Stage) Delayed() bool { return s == DeliverLater || s == CallBackLater }

// Delivering reports whether the function has yet to give its last answer.
func (s Stage) Delivering() bool { return s == Deliver || s == DeliverLater }

// Call is all that is known of an async call.
type Call struct {
	Stage    Stage   `json:"-"`
	Function spec.ID `json:"-"`

	ID string `json:"id"`
	// Name is the function as the caller spelt it.
	Name        string `json:"name"`
	CallbackURL string `json:"callback,omitempty"`
	// Submitted tells apart calls that share an ID. Step orders the messages of one call.
	Submitted time.Time `json:"submitted"`
	Step      int       `json:"step,omitempty"`
	Due       time.Time `json:"due,omitzero"`
	// Caller is the name of the submitter's token if that is for the function's namespace, and
	// CallbackCaller if it is for that of the function that is called back.
	Caller         string `json:"caller,omitempty"`
	CallbackCaller string `json:"callbackCaller,omitempty"`
	// Chain counts the callbacks that led to this call.
	Chain int `json:"chain,omitempty"`

	Deliveries Tries `json:"deliveries,omitzero"`
	Callbacks  Tries `json:"callbacks,omitzero"`
	// Failure is why the function's part has failed, and CallbackFailure why the callback has.
	Failure         string `json:"failure,omitempty"`
	CallbackFailure string `json:"callbackFailure,omitempty"`
	// Status is what the callback is told.
	Status int `json:"status,omitempty"`
	// Truncated says that Reply.Body is only the start of the reply.
	Truncated bool `json:"truncated,omitempty"`

	Path           string  `json:"-"`
	Request, Reply Content `json:"-"`
}

// Tries is the attempts at the function, or at the callback.
type Tries struct {
	Failed  int `json:"failed,omitempty"`
	Allowed int `json:"allowed,omitempty"`
	// Last holds the latest, oldest first.
	Last []report.Attempt `json:"last,omitempty"`
}

// Content is a request or a reply. Header holds lines that each end in CRLF.
type Content struct {
	Header string
	Body   []byte
}

// Lane returns where an unfinished call belongs.
func (c *Call) Lane() Lane { return Lane{c.Function, c.Stage} }

// After reports whether c is a later step than other, or of a later call.
func (c *Call) After(other *Call) bool {
	return c.Submitted.After(other.Submitted) || c.Submitted.Equal(other.Submitted) && c.Step > other.Step
}

// key stands for a call's ID, which may be any text, in subjects.
func key(id string) string {
	sum := sha256.Sum256([]byte(id))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// format1 starts a message. Six sections follow, each after its length: the call as
// JSON, its path, and the header and body of its request and of its reply.
const format1 = "1\n"

// ErrFormat is the error for a message that this release cannot open.
var ErrFormat = errors.New("the call is damaged, or was stored by a later release")

func encode(c *Call) ([]byte, error) {
	fields, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	sections := [...][]byte{fields, []byte(c.Path), []byte(c.Request.Header), c.Request.Body, []byte(c.Reply.Header), c.Reply.Body}
	size := len(format1)
	for _, section := range sections {
		size += binary.MaxVarintLen32 + len(section)
	}
	data := append(make([]byte, 0, size), format1...)
	for _, section := range sections {
		data = append(binary.AppendUvarint(data, uint64(len(section))), section...)
	}
	return data, nil
}

// decode returns a call whose bodies are part of data.
func decode(lane Lane, data []byte) (*Call, error) {
	data, ok := bytes.CutPrefix(data, []byte(format1))
	var sections [6][]byte
	for i := range sections {
		length, n := binary.Uvarint(data)
		if !ok || n <= 0 || length > uint64(len(data)-n) {
			return nil, ErrFormat
		}
		sections[i], data = data[n:][:length], data[n:][length:]
	}
	c := &Call{
		Stage: lane.Stage, Function: lane.Function, Path: string(sections[1]),
		Request: Content{string(sections[2]), sections[3]}, Reply: Content{string(sections[4]), sections[5]},
	}
	if json.Unmarshal(sections[0], c) != nil {
		return nil, ErrFormat
	}
	return c, nil
}
