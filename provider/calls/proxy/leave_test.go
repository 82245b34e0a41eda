package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
)

// secureRig serves with httptest's certificate, and returns a client's settings that trust it.
func secureRig(t *testing.T) (*rig, *tls.Config) {
	source := httptest.NewTLSServer(nil)
	source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	must.OK(t, err)
	file := filepath.Join(t.TempDir(), "tls.pem")
	must.OK(t, os.WriteFile(file, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	trust.RootCAs.AddCert(source.Certificate())
	return newRigOn(t, server.Config{TLSCertFile: file, TLSKeyFile: file}, Config{}, Events{}), trust
}

func TestCallerThatLeavesCancelsTheCall(t *testing.T) {
	t.Parallel()
	for _, secure := range []bool{false, true} {
		for _, stage := range []string{"held", "running", "streaming"} {
			t.Run(fmt.Sprint(stage, " TLS ", secure), func(t *testing.T) {
				t.Parallel()
				var r *rig
				var caller wire
				if secure {
					var trust *tls.Config
					r, trust = secureRig(t)
					caller.Conn = tls.Client(r.send("").Conn, trust)
				} else {
					r = newRig(t, Config{}, Events{})
					caller = r.send("")
				}
				fmt.Fprint(caller, "POST /function/fn HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n")
				r.awaitLoad(0, 1)
				// A held call leaves this on the socket, in front of the close.
				fmt.Fprint(caller, "2\r\nhi\r\n0\r\n\r\n")
				if stage == "held" {
					must.OK(t, caller.Close())
					r.awaitLoad(0, 0)
					return
				}

				steps := make(chan string, 2)
				r.route(replicaOf(t, "a", func(w http.ResponseWriter, r *http.Request) {
					if stage == "streaming" {
						w.(http.Flusher).Flush()
					}
					steps <- "started"
					hang(w, r)
					steps <- "cancelled"
				}))
				equal(t, receive(t, steps), "started")
				if stage == "streaming" {
					expect(t, caller, "HTTP/1.1 200")
				}
				must.OK(t, caller.Close())
				equal(t, receive(t, steps), "cancelled")
			})
		}
	}
}
