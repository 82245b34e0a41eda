package async

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/provider/decide/callback"
)

func TestANamesAddressIsCheckedWhenItIsDialled(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	byName := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	for allow, allowed := range map[string]bool{"": false, "10.0.0.0/8 other": false, "localhost": true, "127.0.0.0/8": true} {
		var rule callback.Rule
		if err := rule.UnmarshalText([]byte(allow)); err != nil {
			t.Fatal(err)
		}
		reply, err := newClient(rule).Post(byName, "", nil)
		if err == nil {
			reply.Body.Close()
		}
		if allowed && err != nil || !allowed && !errors.Is(err, callback.ErrNotAllowed) {
			t.Errorf("with callback_allow=%s: %v", allow, err)
		}
	}
}
