package harness

import (
	"net/http"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Secret sends a POST, PUT or DELETE of a secret in the default namespace.
func (c *Client) Secret(t T, method, name, value string) Reply {
	t.Helper()
	return c.DoJSON(t, method, "/system/secrets", types.Secret{Name: name, RawValue: []byte(value)})
}

// NewSecret stores the value under a unique name, and returns the name.
func (c *Client) NewSecret(t T, value string) string {
	t.Helper()
	name := UniqueName(t)
	c.Secret(t, http.MethodPost, name, value).Want(t, http.StatusAccepted)
	return name
}

// SecretRoute is the route at which the test function answers with a secret's value.
func SecretRoute(name string) string { return "/file?path=" + orchestrators.SecretDir + "/" + name }

// WantSecret checks what a replica reads from a secret's file.
func (f *Function) WantSecret(t T, name, value string) {
	t.Helper()
	if got := f.Call(t, SecretRoute(name)).Want(t, http.StatusOK).Body; string(got) != value {
		t.Errorf("%s reads %.80q from the secret %s, want %.80q", f.Name, got, name, value)
	}
}
