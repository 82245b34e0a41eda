package nomad

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestAdvisedKillTimeoutCoversTheShippedProvider(t *testing.T) {
	setting := func(name, text string) string {
		return regexp.MustCompile(`\b` + name + ` += "(\w+)"`).FindStringSubmatch(text)[1]
	}
	shipped := setting("kill_timeout", string(must.Value(os.ReadFile("../../deploy/nomad/faas-caravan.nomad.hcl"))))
	manual := setting("max_kill_timeout", string(must.Value(os.ReadFile("../../docs/nomad.md"))))
	if advised := setting("max_kill_timeout", killFix); advised != manual {
		t.Errorf("doctor advises %s and the manual %s", advised, manual)
	}
	tooShort := (must.Value(time.ParseDuration(shipped)) - time.Second).String()
	for timeout, want := range map[string]orchestrators.Severity{
		manual: orchestrators.SeverityOK, shipped: orchestrators.SeverityOK, tooShort: orchestrators.SeverityWarning,
	} {
		var settings agentSettings
		settings.Client.MaxKillTimeout = timeout
		if got := settings.examineKillTimeout(); got.Severity != want {
			t.Errorf("%s: got %+v, want %s", timeout, got, want)
		}
	}
}
