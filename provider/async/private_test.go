package async_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func private(f *function) { f.settings.Private, f.route.Private = true, true }

func TestAReplyCannotLeadACallbackToAPrivateFunction(t *testing.T) {
	r := newRig(t)
	vault, second := r.deploy("vault", echo, private), r.deploy("second", echo)
	first := r.deploy("first", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Callback-Url", "http://gateway:8080/function/vault")
	}, func(f *function) { f.id.Namespace = "other" })
	p := r.start()
	for _, tokenFor := range []string{"other", spec.DefaultNamespace} {
		id := p.submit(first.id.String(), "", "X-Callback-Url: http://gateway:8080/async-function/second", "Token-For: "+tokenFor)
		if call := p.awaitState(id, report.CallFailed); !strings.Contains(call.Reason, "private function") || len(vault.seen())+len(second.seen()) > 0 {
			t.Errorf("%d calls reached it, and the reason is %q", len(vault.seen()), call.Reason)
		}
	}
}

func TestACallbackStopsAtAFunctionThatHasTurnedPrivate(t *testing.T) {
	r := newRig(t)
	wait, open := gate()
	r.deploy("slow", wait)
	p := r.start()
	var ids []string
	for _, route := range []string{"function", "async-function"} {
		ids = append(ids, p.submit("slow", "", "X-Callback-Url: http://gateway:8080/"+route+"/vault"))
	}
	vault := r.deploy("vault", echo, private)
	open()
	for _, id := range ids {
		if call := p.awaitState(id, report.CallFailed); !strings.Contains(call.Reason, "private function") || len(vault.seen()) > 0 {
			t.Errorf("%d calls reached it, and the reason is %q", len(vault.seen()), call.Reason)
		}
	}
}

func TestAReplyCannotNameTheCallerOfItsCallback(t *testing.T) {
	r := newRig(t)
	receiver := r.deploy("receiver", echo)
	r.deploy("forger", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Caravan-Caller", "forged") })
	r.start().submit("forger", "", receiver.callback())
	equal(t, "the caller", receiver.wait(1)[0].header.Get("X-Caravan-Caller"), "")
}
