package builder

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/docker/go-units"
)

const (
	// stallTimeout is how long a caller may take to send each leastUpload of its request, or take nothing of its reply.
	stallTimeout = 30 * time.Second
	leastUpload  = 1 << 20
	// spareContexts is how many requests of the largest size build_dir holds beside those being built.
	spareContexts = 2
)

// refusal is an error that has a status of its own. Clients show only the number, so all else is a failed build.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

var (
	errUnsigned = &refusal{http.StatusUnauthorized, "X-Build-Signature must be sha256= and the body's HMAC in hex, with the builder's payload-secret as the key"}
	errBusy     = &refusal{http.StatusTooManyRequests, "the builder is busy: try again later"}
	errSlow     = &refusal{http.StatusRequestTimeout, "the request came at less than 1 MiB in 30 s"}
)

// upload is a request's body on disk.
type upload struct {
	builder *Builder
	file    *os.File
	size    int64
}

// receive stores the body, and returns it only if it is signed. It reads nothing of it but its hash.
func (b *Builder) receive(ctx context.Context, w http.ResponseWriter, r *http.Request) (_ *upload, err error) {
	digits, named := strings.CutPrefix(strings.ToLower(r.Header.Get("X-Build-Signature")), "sha256=")
	signature, err := hex.DecodeString(digits)
	if !named || err != nil || len(signature) != sha256.Size {
		return nil, errUnsigned
	}
	if r.ContentLength > b.config.MaxContext {
		return nil, b.tooLarge()
	}
	release, err := b.unverified.admit(r.RemoteAddr)
	if err != nil {
		return nil, err
	}
	defer release()
	if size := r.ContentLength; size > 0 {
		if err := b.disk.fits(size, size); err != nil {
			return nil, err
		}
	}
	file, err := namelessFile(b.config.Dir)
	if err != nil {
		return nil, err
	}
	u, mac := &upload{builder: b, file: file}, hmac.New(sha256.New, b.keys.payload)
	control := http.NewResponseController(w)
	_, err = io.CopyBuffer(io.MultiWriter(u, mac), &pacedBody{ctx: ctx, body: r.Body, setDeadline: control.SetReadDeadline}, make([]byte, 256<<10))
	if err == nil && !hmac.Equal(mac.Sum(nil), signature) {
		err = errUnsigned
	}
	if err != nil {
		u.close()
		return nil, err
	}
	_ = control.SetReadDeadline(time.Time{}) // its end would cancel the build
	return u, nil
}

func (b *Builder) tooLarge() error {
	return &refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is larger than max_context (%s)", units.BytesSize(float64(b.config.MaxContext)))}
}

// namelessFile leaves nothing behind, however the process ends.
func namelessFile(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "build-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (u *upload) Write(data []byte) (int, error) {
	config := &u.builder.config
	u.size += int64(len(data))
	stored := u.builder.stored.Add(int64(len(data)))
	if u.size > config.MaxContext {
		return 0, u.builder.tooLarge()
	} else if stored/config.MaxContext >= int64(config.MaxBuilds+spareContexts) {
		return 0, errBusy
	}
	if err := u.builder.disk.fits(u.size, int64(len(data))); err != nil {
		return 0, err
	}
	return u.file.Write(data)
}

func (u *upload) close() {
	_ = u.file.Close()
	u.builder.stored.Add(-u.size)
}

// pacedBody fails when the caller is too slow or the context ends.
type pacedBody struct {
	ctx         context.Context
	body        io.Reader
	setDeadline func(time.Time) error
	due         int // bytes, before the deadline moves
}

func (p *pacedBody) Read(data []byte) (int, error) {
	if p.ctx.Err() != nil {
		return 0, context.Cause(p.ctx)
	}
	if p.due <= 0 {
		p.due = leastUpload
		_ = p.setDeadline(time.Now().Add(stallTimeout))
	}
	n, err := p.body.Read(data)
	p.due -= n
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSlow
	}
	return n, err
}
