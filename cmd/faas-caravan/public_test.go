package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/auth"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider"
)

func readPublic(t *testing.T, settings ...string) (provider.Public, error) {
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	var got commands
	if _, err := newParser(&got).Parse(nil); err != nil {
		return provider.Public{}, err
	}
	var login *auth.BasicAuthCredentials
	if got.Serve.BasicAuth {
		login = &auth.BasicAuthCredentials{User: "admin", Password: "password"}
	}
	return got.Serve.public(login, hclog.NewNullLogger())
}

func writeTemp(t *testing.T, content string) string {
	file := filepath.Join(t.TempDir(), "file")
	must.OK(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

func TestPublicSettingsAreReadAsPeopleTypeThem(t *testing.T) {
	got, err := readPublic(t, "public_port=", "public_tls_port= 443", "acme_email= Ops <ops@example.test> ", "acme_directory=HTTPS://ca.test/dir ",
		"trusted_proxies=10.0.0.5, 10.1.2.3/16 ::ffff:192.0.2.1,2001:db8::/32", "acme_storage_key_file="+writeTemp(t, "0123456789abcdef\n"))
	must.OK(t, err)
	const want = "0 443 [10.0.0.5/32 10.1.0.0/16 192.0.2.1/32 2001:db8::/32] ops@example.test https://ca.test/dir 0123456789abcdef"
	if text := fmt.Sprintln(got.Port, got.TLSPort, got.TrustedProxies, got.ACME.Email, got.ACME.Directory, got.ACME.Secret); text != want+"\n" {
		t.Errorf("got %s", text)
	}
}

func TestWrongPublicSettingsSayWhatToDo(t *testing.T) {
	acme := func(more string) []string {
		return []string{"public_tls_port=443", "acme_email=ops@example.test", more}
	}
	for want, settings := range map[string][]string{
		"needs certificates":        {"public_tls_port=443"},
		"are for public_tls_port":   {"public_port=80", "acme_email=ops@example.test"},
		"trusted_proxies":           {"trusted_proxies=proxy.test"},
		"must name a directory":     {"public_tls_port=443", "public_cert_dir=" + writeTemp(t, "")},
		"not an email address":      acme("acme_email=ops"),
		"not an HTTPS URL":          acme("acme_directory=ca.test"),
		"holds no PEM certificate":  acme("acme_ca_file=" + writeTemp(t, "")),
		"fewer than 16":             acme("acme_storage_key_file=" + writeTemp(t, "short")),
		"set acme_storage_key_file": acme("basic_auth=false"),
	} {
		t.Run(want, func(t *testing.T) {
			if _, err := readPublic(t, settings...); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
