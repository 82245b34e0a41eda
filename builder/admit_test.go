package builder

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	disks "github.com/moby/buildkit/util/disk"
	sdk "github.com/openfaas/go-sdk/builder"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// serve hands the builder a request from an address, with no connection.
func (r *rig) serve(address string, body io.Reader, length int64, signature string) *httptest.ResponseRecorder {
	reply, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/build", body)
	request.RemoteAddr, request.ContentLength = address, length
	request.Header.Set("X-Build-Signature", signature)
	r.serveBuild(reply, request)
	return reply
}

func TestStalledUploadsOfOneAddressLeaveRoomForOthers(t *testing.T) {
	r, statuses := start(t, nil), make(chan int)
	stalled, end := io.Pipe()
	for range maxRequests {
		go func() { statuses <- r.serve("127.0.0.2:1", stalled, -1, sign(nil, "wrong")).Code }()
	}
	want := func(count, status int) {
		for range count {
			if got := <-statuses; got != status {
				t.Errorf("got %d, want %d", got, status)
			}
		}
	}
	want(maxRequests-maxUnverified, http.StatusTooManyRequests)
	if result := r.build("", sdk.BuildConfig{}); result.Status != statusSuccess {
		t.Errorf("got %+v", result)
	}
	must.OK(t, end.Close())
	want(maxUnverified, http.StatusUnauthorized)
	if len(r.unverified.open) > 0 {
		t.Errorf("%v are left", r.unverified.open)
	}
}

func TestUploadNeedsALeastRate(t *testing.T) {
	for perSecond, want := range map[int]error{1: errSlow, 30 << 10: errSlow, 40 << 10: nil} {
		synctest.Test(t, func(t *testing.T) {
			caller, server := net.Pipe()
			go func() {
				defer caller.Close()
				for range 70 {
					_, _ = caller.Write(make([]byte, perSecond))
					time.Sleep(time.Second)
				}
			}()
			if _, err := io.Copy(io.Discard, &pacedBody{ctx: t.Context(), body: server, setDeadline: server.SetReadDeadline}); !errors.Is(err, want) {
				t.Errorf("%d bytes a second: got %v", perSecond, err)
			}
			must.OK(t, server.Close())
			time.Sleep(2 * time.Minute)
		})
	}
}

func TestUploadIsRefusedBeforeTheDiskIsShort(t *testing.T) {
	half := must.Value(disks.GetDiskStat(t.TempDir())).Available / 2
	r := start(t, nil, func(c *Config) { c.MinFreeDisk, c.MaxContext = half, 4*half })
	const want = "would leave the builder's disk less than min_free_disk"
	if got := r.serve("127.0.0.1:1", bytes.NewReader(nil), half, sign(nil, "wrong")).Body.String(); !strings.Contains(got, want) {
		t.Errorf("with a length: got %s", got)
	}
	unannounced := upload{builder: r.Builder, size: 2 * half}
	r.stored.Add(unannounced.size)
	defer unannounced.close()
	if _, err := unannounced.Write([]byte("more")); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("with no length: got %v", err)
	}
}

func TestFilesOfAllOpenRequestsAreBounded(t *testing.T) {
	r := start(t, hang)
	stream := must.Value(r.client().BuildWithStream(r.archive("", sdk.BuildConfig{})))
	defer stream.Close()
	r.files.Add(maxOpenFiles - 1) // the hanging build has the last one
	body := must.Value(os.ReadFile(r.archive("other", sdk.BuildConfig{})))
	if status := r.post(bytes.NewReader(body), sign(body, payloadSecret)); status != http.StatusTooManyRequests || r.files.Load() != maxOpenFiles {
		t.Errorf("got %d, with %d files open", status, r.files.Load())
	}
	r.files.Add(1 - maxOpenFiles)
}
