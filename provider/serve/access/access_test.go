package access

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/auth"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

func TestAGuesserAtTheSameAddressKeepsOutOnlyAShortPassword(t *testing.T) {
	for password, want := range map[string]*token.Refusal{"hunter2": token.TooMany, strings.Repeat("7f", 16): nil} {
		guard := New(&auth.BasicAuthCredentials{User: "admin", Password: password}, nil, hclog.NewNullLogger())
		try := func(guess string) *token.Refusal {
			var c fasthttp.RequestCtx
			c.Request.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("admin:"+guess)))
			return guard.Login(&c).Refused
		}
		// The debt is set by hand, so that a slow machine cannot pay it off.
		_ = try("first")
		for key := range guard.wrongLogins.records {
			guard.wrongLogins.records[key] = tries{clearAt: time.Now().Add(time.Hour)}
		}
		if wrong, right := try("second"), try(password); wrong != token.TooMany || right != want {
			t.Errorf("with %q, a guess got %v and the password %v", password, wrong, right)
		}
	}
}
