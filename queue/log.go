package queue

import (
	"fmt"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// log passes NATS's lines on. NATS reports a failure to start only as a fatal line.
type log struct {
	to    hclog.Logger
	fatal chan error
}

func newLog(to hclog.Logger) *log {
	if to == nil {
		to = hclog.NewNullLogger()
	}
	return &log{to: to, fatal: make(chan error, 1)}
}

func (l *log) Fatalf(format string, v ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}

func (l *log) Warnf(format string, v ...any) {
	// At every start NATS advises against MaxPayload, and against a password that only this process holds.
	if !strings.HasPrefix(format, "Maximum payloads") && !strings.HasPrefix(format, "Plaintext passwords") {
		l.to.Warn(fmt.Sprintf(format, v...))
	}
}

func (l *log) Errorf(format string, v ...any)  { l.to.Error(fmt.Sprintf(format, v...)) }
func (l *log) Noticef(format string, v ...any) { l.to.Debug(fmt.Sprintf(format, v...)) }
func (l *log) Debugf(format string, v ...any)  { l.to.Trace(fmt.Sprintf(format, v...)) }
func (l *log) Tracef(string, ...any)           {}
