// Package record defines what the provider stores in the orchestrator.
//
// A stored record is its format number, a newline, and gzipped JSON. Each kind
// has formats of its own, and a record is written in the oldest that holds it.
// Every release must open every earlier format: testdata holds one record of each.
package record

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
)

// ErrDamaged is in the error for a record that no release could open.
var ErrDamaged = errors.New("it is damaged")

const maxInflatedBytes = 8 << 20

// Value is any kind of record.
type Value interface {
	Function | Events | Secret | Namespace | Providers | Token | Domain | Encrypted
}

// A gzip writer allocates about a megabyte.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Encode returns the stored form of v.
func Encode[T Value](v *T) ([]byte, error) {
	format, _ := FormatOf(v)
	out := bytes.NewBufferString(strconv.Itoa(format) + "\n")
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(out)
	if err := errors.Join(json.NewEncoder(compressor).Encode(v), compressor.Close()); err != nil {
		return nil, fmt.Errorf("encode record: %w", err)
	}
	return out.Bytes(), nil
}

// Decode opens a stored record.
func Decode[T Value](data []byte) (*T, error) {
	header, body, _ := bytes.Cut(data, []byte("\n"))
	format, err := strconv.Atoi(string(header))
	if err != nil || format < 1 {
		return nil, fmt.Errorf("%w: it has no format number", ErrDamaged)
	}
	if newest := FormatIn[T](Readable); format > newest {
		return nil, fmt.Errorf("it has format %d and this release reads up to %d: upgrade faas-caravan", format, newest)
	}
	v := new(T)
	if err := inflate(body, v); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return v, nil
}

func inflate[T Value](body []byte, v *T) error {
	inflater, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(inflater, maxInflatedBytes))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, v); err != nil {
		return err
	}
	if checked, ok := any(v).(interface{ check() error }); ok {
		return checked.check()
	}
	return nil
}
