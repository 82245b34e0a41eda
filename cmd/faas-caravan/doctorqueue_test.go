package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/credential"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/queue/queuetest"
)

func TestDoctorTellsAWrongCredentialFromNoQueue(t *testing.T) {
	queue := queuetest.Start(t, credential.ForQueue("admin", "right"))
	want := func(password string, severity orchestrators.Severity, text string) {
		t.Helper()
		d := queueDoctor{QueueURL: queue.URL(), loginSettings: loginSettings{BasicAuth: true, SecretMountPath: t.TempDir()}}
		must.OK(t, os.WriteFile(filepath.Join(d.SecretMountPath, "basic-auth-user"), []byte("admin"), 0o600))
		must.OK(t, os.WriteFile(filepath.Join(d.SecretMountPath, "basic-auth-password"), []byte(password), 0o600))
		if got := d.reach(t.Context(), must.Value(d.credentials())); got.Severity != severity || !strings.Contains(got.Detail, text) {
			t.Errorf("got %+v, want %s with %q", got, severity, text)
		}
	}
	want("right", orchestrators.SeverityOK, "takes the credential")
	want("wrong", orchestrators.SeverityError, "refuses the credential")
	queue.Stop()
	want("right", orchestrators.SeverityError, "nothing answers")
}

func TestDoctorWarnsOfAFullQueueAnOldCallAndFailures(t *testing.T) {
	now := time.Now()
	for want, state := range map[string]report.Queue{
		"":             {Bytes: 80, MaxBytes: 100, Backlog: report.Backlog{Waiting: 1000, Oldest: now.Add(-time.Minute)}},
		"async calls":  {Bytes: 81, MaxBytes: 100},
		"oldest call":  {MaxBytes: 100, Backlog: report.Backlog{Oldest: now.Add(-time.Hour)}},
		"failed calls": {MaxBytes: 100, Backlog: report.Backlog{Failed: 1}},
	} {
		var warned string
		for _, finding := range judgeQueue(state, now) {
			if finding.Severity != orchestrators.SeverityOK {
				warned += finding.Check
			}
		}
		if warned != want {
			t.Errorf("for %+v it warns of %q, want %q", state, warned, want)
		}
	}
}
