package builder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/faas-caravan/faas-caravan/builder/source"
)

func (b *Builder) serveBuild(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	reply := newReply(w, r, cancel)
	result, err := b.handle(ctx, w, r, reply)
	if err != nil {
		result = failed
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		result = outcomeOf[refused.status]
	} else if errors.Is(err, context.Canceled) {
		result = canceled
	}
	b.metrics.count(result, time.Since(reply.began))
	fields := []any{"outcome", result, "image", reply.image, "took", time.Since(reply.began).Round(time.Millisecond), "caller", r.RemoteAddr}
	if err != nil {
		fields = append(fields, "error", err)
	}
	b.config.Logger.Info("a build has ended", fields...)
	reply.end(err)
}

// handle returns context.Canceled if the caller has left.
func (b *Builder) handle(ctx context.Context, w http.ResponseWriter, r *http.Request, reply *reply) (_ outcome, err error) {
	defer b.requests.Add(-1)
	if b.requests.Add(1) > maxRequests {
		return "", errBusy
	}
	ctx, cancelTimeout := context.WithTimeoutCause(ctx, b.config.Timeout, fmt.Errorf("the build took longer than build_timeout (%s)", b.config.Timeout))
	defer cancelTimeout()
	ctx, cancelGuard := b.disk.guard(ctx)
	defer cancelGuard()
	defer func() {
		if err != nil && ctx.Err() != nil && !errors.Is(err, errSlow) {
			err = context.Cause(ctx)
		}
	}()

	upload, err := b.receive(ctx, w, r)
	if err != nil {
		return "", err
	}
	defer upload.close()
	files := fileShare{total: &b.files}
	defer files.release()
	archive, err := source.Read(ctx, io.NewSectionReader(upload.file, 0, upload.size), files.add)
	if err != nil {
		return "", err
	}
	job, err := b.newJob(ctx, archive, reply)
	if err != nil {
		return "", err
	}
	return job.run(ctx)
}
