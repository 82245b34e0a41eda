package remote

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
)

const (
	firstID  = "0f8fad5b-d9cb-469f-a165-70867728950e"
	secondID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
)

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }

// plain also holds the text to 80 columns, with nothing that a terminal acts on.
func plain(t *testing.T, got, want string) {
	t.Helper()
	same(t, got, want)
	for line := range strings.SplitSeq(got, "\n") {
		if len([]rune(line)) > 80 || strings.ContainsFunc(line, unicode.IsControl) {
			t.Errorf("too long, or not printable: %q", line)
		}
	}
}

func TestAsyncList(t *testing.T) {
	g := startGateway(t, fmt.Sprintf(`200 {"queue":{"waiting":1,"failed":1,"oldest":%[1]q,"bytes":2048,"maxBytes":1073741824,"replicas":3},"more":true,"calls":[
		{"id":%[2]q,"function":"resize","namespace":"prod","state":"cancelled","submittedAt":%[1]q,"attempts":[{"status":503},{}]},
		{"id":"mine\u001b[2J","function":"mail\u0007","namespace":"openfaas-fn","state":"waiting","submittedAt":%[1]q}]}`, ago(time.Hour), firstID))
	plain(t, run(t.Context(), "async list"), `Whole queue:  1 waiting, 0 running, 0 calling back, 1 failed; oldest 60m
Size:         2KiB of 1GiB
Replicas:     3

mail\a:
ID           STATE    AGE  ATTEMPTS  LAST
mine\x1b[2J  waiting  60m  0         -

resize.prod:
ID                                    STATE      AGE  ATTEMPTS  LAST
`+firstID+`  cancelled  60m  2         no reply
There are more: raise --limit, or name a function or a --state.
`)
	if got := run(t.Context(), "async list resize.prod --state Canceled --limit 5 -q"); !strings.HasPrefix(got, firstID+"\nmine\\x1b[2J\n") {
		t.Errorf("got %s", got)
	}
	same(t, g.requests, []string{
		"GET /system/function/_async?limit=100",
		"GET /system/function/_async?function=resize&limit=5&namespace=prod&state=cancelled",
	})

	startGateway(t, `200 {"queue":{"problem":"no\u0007 queue"}}`)
	same(t, run(t.Context(), "async list --json"), "error: no\\a queue\n")
}

func TestAsyncShow(t *testing.T) {
	at := ago(3 * time.Hour)
	g := startGateway(t, fmt.Sprintf(`200 {"id":%q,"function":"resize","namespace":"openfaas-fn","state":"failed","submittedAt":%[2]q,"reason":"no attempt is left",
		"attempts":[{"at":%[2]q,"seconds":0.25,"error":"the replica closed the connection before it had answered\u001b[2J"},{"at":%[2]q,"seconds":61,"status":500}],
		"callbacks":[{"at":%[2]q,"seconds":0.002,"status":204}],
		"request":{"path":"/a?b","header":"A: b\r\n","body":"/wA="},"reply":{"body":"b25lChtbMko=","truncated":true}}`, firstID, at))
	plain(t, run(t.Context(), "async show --content "+firstID), strings.NewReplacer("ID", firstID, "TIME", at).Replace(`Call:       ID
Function:   resize
Submitted:  TIME (3h ago)
State:      failed: no attempt is left

ATTEMPT  AT                    TOOK   STATUS
1        TIME  250ms  no reply: the replica closed the
                                      connection before it had answered\x1b[2J
2        TIME  1m1s   500

CALLBACK  AT                    TOOK  STATUS
1         TIME  2ms   204

Request: /a?b
  A: b

  (2 bytes that are not text: --json gives them)

Reply:
  one
  \x1b[2J
  (the rest is not shown)
`))
	same(t, g.requests, []string{"GET /system/function/_async?content=1&id=" + firstID})
}

func TestAsyncChangesGoOnPastARefusalAndStopAtAnOutage(t *testing.T) {
	g := startGateway(t, "409 it has not failed", "202 ", "503 the queue is away")
	same(t, run(t.Context(), "async retry a b c d"),
		"b: queued again\nerror: a: it has not failed\nc: "+g.url+" answered 503: the queue is away\n1 more were not tried\n")
	same(t, g.requests[0], `PUT /system/functions {"async":{"retry":"a"}}`)

	g = startGateway(t, "202 ")
	same(t, run(t.Context(), "async cancel --json "+secondID), "[\n  {\n    \"id\": \""+secondID+"\"\n  }\n]\n")
	same(t, g.requests, []string{`PUT /system/functions {"async":{"cancel":"` + secondID + `"}}`})
}

func TestStatusShowsTheBacklogAndTheSchedule(t *testing.T) {
	due, queued, next := ago(5*time.Hour), ago(5*time.Hour-90*time.Second), ago(-19*time.Hour-time.Minute)
	f := function(complete + fmt.Sprintf(`,"pinnedImage":"p","async":{"waiting":12,"running":2,"failed":1,"oldest":%q},"retryNote":"a note",
		"schedule":{"expression":"@daily","next":%q,"last":{"due":%[1]q,"queuedAt":%[3]q,"callId":%[4]q}}`, due, next, queued, firstID))
	startGateway(t, "200 "+f, `200 {"queue":{}}`)
	_, got, _ := strings.Cut(run(t.Context(), "status resize"), "0 in all\n")
	plain(t, got, `Async:      12 waiting, 2 running, 0 calling back, 1 failed; oldest 5h
Ignored:    a note
Schedule:   @daily
Next run:   `+next+` (in 19h)
Last run:   `+due+` (5h ago), 1m30s late
            call `+firstID+"\n")

	off := function(complete + `,"name":"mail","schedule":{"expression":"@daily","reason":"the provider has schedules=false, which leaves them to a cron connector"}`)
	startGateway(t, "200 ["+f+","+off+"]", `200 {"queue":{"problem":"the queue is away"}}`)
	_, got, _ = strings.Cut(run(t.Context(), "status"), "\n\n")
	plain(t, got, `SCHEDULED  LAST RUN  NEXT RUN  SCHEDULE
resize     5h ago    in 19h    @daily
mail       -         -         the provider has schedules=false, which leaves
                               them to a cron connector

ASYNC   WAITING  RUNNING  CALLING BACK  FAILED  OLDEST
resize  12       2        0             1       5h

No async calls:  the queue is away
`)
}
