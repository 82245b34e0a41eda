package certificates

import (
	"bytes"
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/internal/testcert"
)

type files struct {
	*testing.T
	path string
}

func (f files) write(name string, parts ...[]byte) {
	path := filepath.Join(f.path, name)
	must.OK(f, os.MkdirAll(filepath.Dir(path), 0o700))
	must.OK(f, os.WriteFile(path, slices.Concat(parts...), 0o600))
}

func (f files) open() Certificates {
	return Certificates{Own: must.Value(OpenDirectory(f.path, hclog.NewNullLogger()))}
}

func wantServed(t *testing.T, c Certificates, host string, want testcert.Pair) *tls.Certificate {
	t.Helper()
	got, err := c.ForHandshake(&tls.ClientHelloInfo{ServerName: host})
	if err != nil || !got.Leaf.Equal(want.Leaf) {
		t.Fatalf("%s is not served with the right certificate: %v", host, err)
	}
	return got
}

func TestOwnCertificatesAreFoundByWhatTheyHold(t *testing.T) {
	f := files{t, t.TempDir()}
	wildcard, shop, older := testcert.New(t, 90*time.Hour, "*.a.test"), testcert.New(t, 80*time.Hour, "Shop.a.test"), testcert.New(t, time.Hour, "shop.a.test")
	expired, keyless, issuer := testcert.New(t, -time.Hour, "old.a.test", "old.test"), testcert.New(t, time.Hour, "keyless.test"), testcert.New(t, time.Hour)
	f.write("windows.pem", []byte("\ufeff"), bytes.ReplaceAll(slices.Concat(wildcard.Key, wildcard.Certificate), []byte("\n"), []byte("\r\n")))
	f.write("shop/cert.pem", shop.Certificate)
	f.write("shop/fullchain.pem", shop.Certificate, issuer.Certificate)
	f.write("shop/chain.pem", issuer.Certificate)
	f.write("shop/archive/privkey1.pem", shop.Key)
	must.OK(t, os.Symlink("archive/privkey1.pem", filepath.Join(f.path, "shop/privkey.pem")))
	f.write("older", older.Certificate, older.Key)
	f.write("expired", expired.Certificate, expired.Key)
	f.write("keyless.crt", keyless.Certificate)
	f.write("README", []byte("not PEM"))
	c := f.open()

	if chain := wantServed(t, c, "SHOP.a.test", shop).Certificate; len(chain) != 2 {
		t.Errorf("the chain has %d certificates", len(chain))
	}
	wantServed(t, c, "www.a.test", wildcard)
	wantServed(t, c, "old.a.test", wildcard)
	for host, want := range map[string]string{"old.test": "has expired", "keyless.test": "no certificate", "a.test": "no certificate", "x.www.a.test": "no certificate"} {
		if got := c.Status(host).Error; !strings.Contains(got, want) || !c.NeedsIssuing(host) {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
	if got := c.Status("shop.a.test"); got.Error != "" || !got.Expires.Equal(shop.Leaf.NotAfter) || c.NeedsIssuing("shop.a.test") {
		t.Errorf("got %+v", got)
	}
}

func TestACertificateThatIsHalfReplacedStaysInUse(t *testing.T) {
	f := files{t, t.TempDir()}
	first, second := testcert.New(t, time.Hour, "a.test"), testcert.New(t, time.Hour, "a.test")
	f.write("a.crt", first.Certificate)
	f.write("a.key", first.Key)
	c := f.open()
	for _, partial := range [][]byte{nil, second.Certificate[:100], second.Certificate} {
		f.write("a.crt", partial)
		must.OK(t, c.Own.reload())
		wantServed(t, c, "a.test", first)
	}
	f.write("a.key", second.Key)
	must.OK(t, c.Own.reload())
	wantServed(t, c, "a.test", second)

	must.OK(t, os.Remove(filepath.Join(f.path, "a.crt")))
	must.OK(t, os.Symlink("nowhere", filepath.Join(f.path, "dangling.pem")))
	must.OK(t, c.Own.reload())
	wantServed(t, c, "a.test", second)

	c.Own.seenAt[filepath.Join(f.path, "a.crt")] = time.Now().Add(-2 * removalGrace)
	must.OK(t, c.Own.reload())
	if c.Own.find("a.test") != nil {
		t.Error("a certificate that was removed is still served")
	}
}

func TestTheAuthorityIsAskedBeforeAnOwnCertificateExpires(t *testing.T) {
	f := files{t, t.TempDir()}
	ending := testcert.New(t, 30*time.Second, "a.test")
	f.write("a.pem", ending.Certificate, ending.Key)
	c := f.open()
	if wantServed(t, c, "a.test", ending); !c.NeedsIssuing("a.test") {
		t.Error("nothing would be ordered until it has expired")
	}
}
