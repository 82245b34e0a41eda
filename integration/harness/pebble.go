package harness

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/internal/testcert"
)

// RefusedHost is one for which Pebble issues nothing.
const RefusedHost = "refused.test"

// Pebble is an ACME authority that a test started.
type Pebble struct {
	*Process
	Directory string
	// CAFile is what the directory is served with, as PEM. Roots are those of the certificates that it issues.
	CAFile string
	Roots  *x509.CertPool
}

// PebbleOptions say where it looks for the answers to its challenges: at these ports of the main node.
type PebbleOptions struct {
	Hosts             []string
	HTTPPort, TLSPort string
	Lifetime          time.Duration
}

// StartPebble builds the version that tools/go.mod names, and starts it on the main node.
func (c *Cluster) StartPebble(t *testing.T, options PebbleOptions) *Pebble {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "pebble")
	_, err := run(t.Context(), "env", "CGO_ENABLED=0", "go", "-C", filepath.Join(c.Root, "tools"),
		"build", "-trimpath", "-ldflags", "-s -w", "-o", binary, "github.com/letsencrypt/pebble/v2/cmd/pebble")
	must.OK(t, err)

	port, managementPort, own := c.FreePort(), c.FreePort(), testcert.New(t, time.Hour, c.Main.Address)
	host := &container.HostConfig{}
	for _, name := range options.Hosts {
		host.ExtraHosts = append(host.ExtraHosts, name+":"+c.Main.Address)
	}
	config := &container.Config{
		Image: c.providerImage, Entrypoint: []string{"/pebble", "-config", "/pebble.json"},
		Env: []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0", "PEBBLE_WFE_NONCEREJECT=0"},
	}
	p := &Pebble{
		Process:   c.Main.newProcess(t, config, host, port+":"+port, managementPort+":"+managementPort),
		Directory: "https://" + c.Main.Address + ":" + port + "/dir", CAFile: string(own.Certificate), Roots: x509.NewCertPool(),
	}
	p.WriteFile(t, "/pebble", string(must.Value(os.ReadFile(binary))))
	p.WriteFile(t, "/pebble.pem", string(own.Certificate)+string(own.Key))
	p.WriteFile(t, "/pebble.json", fmt.Sprintf(`{"pebble": {
		"listenAddress": ":%s", "managementListenAddress": ":%s", "certificate": "/pebble.pem", "privateKey": "/pebble.pem",
		"httpPort": %s, "tlsPort": %s, "keyAlgorithm": "ecdsa", "domainBlocklist": [%q], "profiles": {"default": {"validityPeriod": %d}}}}`,
		port, managementPort, options.HTTPPort, options.TLSPort, RefusedHost, int(options.Lifetime.Seconds())))
	p.Launch(t)

	management, root := c.Visitor(managementPort, testcert.Roots(own)), "https://"+c.Main.Address+"/roots/0"
	p.waitUntilOK(t, management, root)
	p.Roots.AppendCertsFromPEM(management.Get(t, root).Want(t, http.StatusOK).Body)
	return p
}
