package remote

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const deployedEvent = `{"id":1,"revision":2,"message":"deployed","author":"ci","detail":"r.test/resize:2","count":1,"at":"2026-01-31T09:00:00Z"}`

func exitEvent(count int) string {
	return fmt.Sprintf(`{"id":2,"revision":2,"message":"a replica ended with exit code 3","count":%d,"firstAt":"2026-01-31T09:00:01Z","at":"2026-01-31T09:00:0%[1]dZ",
		"replica":"0123456789abcdef","node":"w1","output":"panic:\u001b[2J\n\tmain.go:7"}`, count)
}

func TestFollowingPrintsWhatIsNewOrRepeated(t *testing.T) {
	with := func(events ...string) string {
		return "200 " + function(complete+`,"events":[`+strings.Join(events, ",")+`]`)
	}
	g := startGateway(t, with(deployedEvent, exitEvent(1)), with(deployedEvent, exitEvent(3)), "404 gone")
	same(t, run(t.Context(), "events resize --follow"), `TIME (UTC)       REV  EVENT
Jan 31 09:00:00  2    deployed by ci; r.test/resize:2
Jan 31 09:00:01  2    a replica ended with exit code 3; 0123456789ab on w1
                      | panic:\x1b[2J
                      |     main.go:7
Jan 31 09:00:03  2    a replica ended with exit code 3 (3 times since 09:00:01);
                      0123456789ab on w1
                      | panic:\x1b[2J
                      |     main.go:7
error: gone
`)
	same(t, g.requests[1], "GET /system/function/resize?events=1&namespace=openfaas-fn&since=2026-01-31T08%3A45%3A01Z")
}

func TestEventsOfEveryNamespaceAreInTheOrderOfTime(t *testing.T) {
	slept := `{"id":1,"revision":1,"message":"slept","count":1,"at":"2026-01-31T10:00:00Z"}`
	startGateway(t, `200 ["openfaas-fn","prod"]`, "200 ["+function(`"events":[`+slept+`]`)+"]", "200 ["+function(`"namespace":"prod","events":[`+deployedEvent+`]`)+"]", "200 []")
	same(t, run(t.Context(), "events -A"), `TIME (UTC)       REV  EVENT
Jan 31 09:00:00  2    resize.prod: deployed by ci; r.test/resize:2
Jan 31 10:00:00  1    resize: slept
`)
	same(t, run(t.Context(), "events"), "There are no events.\n")
}

func TestSinceAsPeopleTypeIt(t *testing.T) {
	nine := time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	for _, typed := range []string{"2026-01-31T09:00:00Z", " 2026-01-31t11:00:00+02:00", "2026-01-31 09:00", "2026-01-31 09:00:00"} {
		if got, err := parseSince(typed); err != nil || !got.Equal(nine) {
			t.Errorf("%q is %v, %v", typed, got, err)
		}
	}
	for _, typed := range []string{"24h", "1D", "24 hours ago", "1440m "} {
		if got, err := parseSince(typed); err != nil || time.Since(got).Round(time.Hour) != 24*time.Hour {
			t.Errorf("%q is %v, %v", typed, got, err)
		}
	}
	if _, err := parseSince("last night"); err == nil || !strings.Contains(err.Error(), "12h") {
		t.Errorf("got %v", err)
	}
}

func TestLogsCommand(t *testing.T) {
	line := `200 {"instance":"0123456789","timestamp":"2026-01-31T09:00:00Z","text":"a\tb\u001b[2J"} `
	for _, c := range []struct{ flags, answer, want string }{
		{"--revision 2 --tail 5", line, "01234567  a    b\\x1b[2J\n"},
		{"-t", line, "2026-01-31T09:00:00Z  01234567  a    b\\x1b[2J\n"},
		{"", "200 ", "There is no such output.\n"},
		{"--revision 9", `200 {"text":"faas-caravan: no revision 9","error":"no revision 9"}`, "error: no revision 9\n"},
		{"--revision 0", line, "error: --revision must be 1 or more\n"},
		{"--follow", "200 ", "error: the stream has ended: the function was deleted, the provider stopped, or the gateway's write_timeout is over\n"},
	} {
		g := startGateway(t, "200 "+function(complete), c.answer)
		if same(t, run(t.Context(), "logs resize "+c.flags), c.want); strings.Contains(c.flags, "tail") {
			same(t, g.requests[1], "GET /system/logs?follow=false&name=resize&namespace=openfaas-fn&revision=2&tail=5")
		}
	}
}
