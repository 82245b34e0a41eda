package certificates

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/mholt/acmez/v3/acme"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/internal/testcert"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/cluster/domains"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const (
	host = "a.test"
	// With testcert's day of backdating, a third of this is left after 20 minutes.
	lifetime  = 12*time.Hour + 30*time.Minute
	issueTime = 3 * time.Second
)

// Deriving a key is slow on purpose.
var oldKey, newKey = sync.OnceValue(func() vault { return newVault(nil, "old") }), sync.OnceValue(func() vault { return newVault(nil, "new") })

// world is a fake cluster and a fake authority on the fake clock. integration has the real ones.
type world struct {
	*testing.T
	authority
	cluster *memory.Cluster

	mu         sync.Mutex
	deployedAt time.Time
	failure    error
	advice     time.Time
	tries      int
}

type provider struct {
	Certificates
	driver *memory.Driver
	stop   func()
}

func noneKnown(orchestrators.RecordKey, orchestrators.Version) bool { return false }

// cutOff parts providers from the orchestrator, or joins them again.
func cutOff(cut bool, providers ...provider) {
	for _, p := range providers {
		p.driver.SetFaults(memory.Faults{Cut: cut})
	}
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) { test(&world{T: t, cluster: memory.NewCluster(memory.Config{})}) })
}

func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) issue(ctx context.Context, host string) (bundle []byte, err error) {
	if w.set(func() { w.tries, err = w.tries+1, w.failure }); !pace.Sleep(ctx, issueTime) || err != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	pair := testcert.New(w, lifetime, host)
	return slices.Concat(pair.Key, pair.Certificate), nil
}

func (w *world) renewalTime(context.Context, *tls.Certificate) (at time.Time, _ error) {
	w.set(func() { at = w.advice })
	return at, nil
}

func (w *world) hosts() (hosts map[string]domains.Host) {
	w.set(func() { hosts = map[string]domains.Host{host: {GrantedAt: w.deployedAt}} })
	return hosts
}

func (w *world) start(key vault) provider {
	driver := w.cluster.Driver("test")
	records := store.New(driver, "", hclog.NewNullLogger())
	must.OK(w, records.Load(w.Context()))
	key.records = records.Encrypted
	issued := &Issued{vault: key, authority: w, hosts: w.hosts, logger: hclog.NewNullLogger(), known: map[string]known{}}
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() { issued.Renew(ctx, func(string) bool { return true }, nil) })
	running.Go(func() {
		for pace.Sleep(ctx, 2*time.Second) {
			_ = records.Sync(ctx)
		}
	})
	p := provider{Certificates{Issued: issued}, driver, func() { cancel(); running.Wait() }}
	w.Cleanup(p.stop)
	return p
}

// after waits, checks how often the authority has been asked, and returns the certificate that all these providers serve.
func (w *world) after(wait time.Duration, tries int, providers ...provider) (serial string) {
	w.Helper()
	time.Sleep(wait)
	var got int
	if w.set(func() { got = w.tries }); tries >= 0 && got != tries {
		w.Fatalf("the authority was asked %d times, want %d", got, tries)
	}
	for i, p := range providers {
		certificate, err := p.ForHandshake(&tls.ClientHelloInfo{ServerName: host})
		must.OK(w, err)
		if i > 0 && serial != certificate.Leaf.SerialNumber.String() || !valid(certificate) {
			w.Fatal("the providers do not serve one valid certificate")
		}
		serial = certificate.Leaf.SerialNumber.String()
	}
	return serial
}

func TestProvidersShareOneCertificateThatOutlivesThem(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.start(oldKey()), w.start(oldKey())
		first := w.after(10*time.Second, 1, a, b)
		a.stop()
		b.stop()
		a, b = w.start(oldKey()), w.start(oldKey())
		if w.after(0, 1, a, b) != first || w.after(19*time.Minute, 1, a, b) != first || w.after(2*time.Minute, 2, a, b) == first {
			t.Error("it was not kept until a third of its life was left, and then renewed")
		}
		if _, err := a.ForHandshake(&tls.ClientHelloInfo{ServerName: "undeclared.test"}); err == nil {
			t.Error("an undeclared host has a certificate")
		}
		for _, r := range must.Value(a.driver.ListRecords(w.Context(), noneKnown)) {
			if stored := must.Value(record.Decode[record.Encrypted](r.Data)); bytes.Contains(stored.Ciphertext, []byte(`"pem"`)) {
				t.Errorf("%s is not encrypted", r.Key)
			}
		}
	})
}

func TestACertificateSurvivesOutages(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.start(oldKey()), w.start(oldKey())
		first := w.after(10*time.Second, 1, a, b)
		cutOff(true, a, b)
		w.set(func() { w.failure = errors.New("connection refused") })
		w.after(25*time.Minute, 1, a, b)
		cutOff(false, a, b)
		if w.after(time.Minute, -1, a, b) != first || b.Status(host).Error != "connection refused" || a.Status(host).Expires.IsZero() {
			t.Fatalf("got %+v", b.Status(host))
		}
		w.set(func() { w.failure = nil })
		if w.after(2*time.Minute, -1, a, b) == first || a.Status(host).Error != "" {
			t.Fatalf("got %+v", a.Status(host))
		}
	})
}

func TestAnOrderOutlastsItsProviderAndTheOrchestrator(t *testing.T) {
	inWorld(t, func(w *world) {
		stopped := w.start(oldKey())
		w.after(time.Second, 1)
		stopped.stop()
		dead := w.start(oldKey())
		w.after(time.Second, 2)
		cutOff(true, dead)
		dead.stop()

		began, p := time.Now(), w.start(oldKey())
		w.after(orderLease-20*time.Second, 2)
		for tries := 2; tries == 2 && time.Since(began) < 2*orderLease; w.set(func() { tries = w.tries }) {
			time.Sleep(time.Second)
		}
		cutOff(true, p)
		time.Sleep(5 * time.Minute)
		cutOff(false, p)
		w.after(20*time.Second, 3, p)
	})
}

func TestRefusalsAreRetriedEverMoreRarelyButAtOnceAfterADeploy(t *testing.T) {
	inWorld(t, func(w *world) {
		w.failure = fmt.Errorf("solving: %w", acme.Problem{Status: 403, Detail: "no A record"})
		a, b := w.start(oldKey()), w.start(oldKey())
		w.after(time.Hour, 6)
		if got := b.Status(host); !strings.HasSuffix(got.Error, "refused: no A record") || !got.Expires.IsZero() {
			t.Errorf("got %+v", got)
		}
		w.set(func() { w.failure, w.deployedAt = nil, time.Now() })
		w.after(10*time.Second, 7, a, b)
	})
}

func TestAnotherSecretMeansOtherCertificatesAndNoFight(t *testing.T) {
	inWorld(t, func(w *world) {
		old := w.start(oldKey())
		first := w.after(10*time.Second, 1, old)
		successor := w.start(newKey())
		if w.after(10*time.Second, 2, successor) == first || w.after(time.Minute, 2, old) != first {
			t.Fatal("one replaced the other's certificate")
		}
		old.stop()
		w.after(lifetime+2*time.Hour, -1, successor)
		if left := must.Value(old.driver.ListRecords(w.Context(), noneKnown)); len(left) != 1 {
			t.Errorf("%d records are left", len(left))
		}
	})
}

func TestTheAuthorityCanAskForAnEarlyRenewal(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.start(oldKey())
		w.after(10*time.Second, 1, p)
		w.set(func() { w.advice = time.Now().Add(time.Minute) })
		must.OK(t, p.Issued.askAdvice(w.Context(), host))
		w.after(30*time.Second, 1, p)
		w.after(time.Minute, 2, p)
	})
}

// The record was written by the first release that had certificates. It is never written again.
func TestAStoredCertificateStillOpens(t *testing.T) {
	issued := &Issued{vault: oldKey(), directory: DefaultAuthority}
	name := issued.recordName(host)
	got := issued.decode(name, must.Value(record.Decode[record.Encrypted](must.Value(os.ReadFile("testdata/"+name)))))
	at := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	if want := (state{[]byte("PEM"), at, at, at, "error", at, time.Minute}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
