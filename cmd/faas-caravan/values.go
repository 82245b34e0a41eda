package main

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// The types of settings. Each reads its value as people type it.
type (
	duration         time.Duration
	toggle           bool
	port             int
	count            int
	memory           int64
	cpu              int64
	address          struct{ netip.Addr }
	orchestratorName string
	logLevel         string
	logFormat        string
)

func (d *duration) UnmarshalText(text []byte) error {
	value, err := spec.ParseDuration(string(text))
	if err == nil && value <= 0 {
		return fmt.Errorf("%q is no time at all: write it like 30s or 5m", text)
	}
	*d = duration(value)
	return err
}

// IsBool lets the flag stand alone, meaning true.
func (toggle) IsBool() bool { return true }

func (t *toggle) Decode(ctx *kong.DecodeContext) error {
	if ctx.Scan.Peek().Type != kong.FlagValueToken {
		*t = true
		return nil
	}
	value, err := spec.ParseBool(ctx.Scan.Pop().String())
	*t = toggle(value)
	return err
}

func (p *port) UnmarshalText(text []byte) error { return wholeNumber(p, text, 65535) }

func (c *count) UnmarshalText(text []byte) error { return wholeNumber(c, text, 1_000_000) }

func wholeNumber[T ~int](target *T, text []byte, most int) error {
	value, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || value < 1 || value > most {
		return fmt.Errorf("%q is not allowed: use a whole number from 1 to %d", text, most)
	}
	*target = T(value)
	return nil
}

func (m *memory) UnmarshalText(text []byte) error { return quantity(m, text, spec.ParseMemory) }

func (c *cpu) UnmarshalText(text []byte) error { return quantity(c, text, spec.ParseCPU) }

func quantity[T ~int64](target *T, text []byte, parse func(string) (int64, error)) error {
	value, err := parse(string(text))
	if err == nil && value == 0 {
		return fmt.Errorf("%q is no size at all: use one above zero", text)
	}
	*target = T(value)
	return err
}

func (a *address) UnmarshalText(text []byte) error {
	if a.Addr.UnmarshalText([]byte(strings.TrimSpace(string(text)))) != nil {
		return fmt.Errorf("%q is not an IP address: write it like 10.0.0.5, with no port", text)
	}
	return nil
}

func (o *orchestratorName) UnmarshalText(text []byte) error { return oneOf(o, text, "swarm", "nomad") }

func (l *logLevel) UnmarshalText(text []byte) error {
	return oneOf(l, text, "trace", "debug", "info", "warn", "error")
}

func (f *logFormat) UnmarshalText(text []byte) error { return oneOf(f, text, "text", "json") }

func oneOf[T ~string](target *T, text []byte, choices ...string) error {
	value := strings.ToLower(strings.TrimSpace(string(text)))
	if !slices.Contains(choices, value) {
		return fmt.Errorf("%q is not known: use one of %s", text, strings.Join(choices, ", "))
	}
	*target = T(value)
	return nil
}
