package remote

import (
	"fmt"
	"testing"
)

func TestPromoteAndAbort(t *testing.T) {
	g := startGateway(t, `202 {"revision":7}`, `202 {"revision":7}`, "409 the rollout of resize is complete\n")
	same(t, run(t.Context(), "rollout promote resize"), "resize: revision 7 moves on; follow it with:\n  faas-caravan rollout status resize\n")
	same(t, run(t.Context(), "rollout abort resize.prod"), "resize.prod: revision 7 is given up; follow it with:\n  faas-caravan rollout status resize.prod\n")
	same(t, run(t.Context(), "rollout abort resize"), "error: the rollout of resize is complete\n")
	same(t, g.requests[:2], []string{
		`PUT /system/functions {"service":"resize","namespace":"openfaas-fn","promote":{}}`,
		`PUT /system/functions {"service":"resize","namespace":"prod","abort":{}}`,
	})
}

// A promote whose answer was lost may have happened, and a second would skip a step.
func TestPromoteIsSentOnce(t *testing.T) {
	g := startGateway(t, "502 ", `202 {"revision":7}`)
	same(t, run(t.Context(), "rollout promote resize"), "error: "+g.url+" answered 502: it cannot reach the provider\n")
	same(t, len(g.requests), 1)
}

func TestRolloutStatusShowsBothRevisionsInEachStep(t *testing.T) {
	inStep := func(step, calls int) string {
		return "200 " + function(fmt.Sprintf(`"updatedReplicas":1,
			"rollout":{"state":"progressing","servingRevision":1,"reason":"step %d of 2","stage":{"step":%[1]d,"steps":2,"manual":true}},
			"recentCalls":[{"revision":1,"calls":900,"p99Seconds":0.012},{"revision":2,"calls":%d,"errors":2,"p99Seconds":0.25}]`, step, calls))
	}
	// Figures alone do not fill a log.
	startGateway(t, inStep(1, 100), inStep(1, 150), inStep(2, 200),
		"200 "+function(`"rollout":{"state":"complete","servingRevision":2,"verdict":"revision 2 failed 0 of 9 calls; revision 1, 0 of 4"}`))
	same(t, run(t.Context(), "rollout status resize"), `resize: revision 2: step 1 of 2 (1 new of 2 available)
  REVISION  RECENT CALLS  ERRORS    P99
  1         900           0 (0.0%)  12.0 ms
  2         100           2 (2.0%)  250.0 ms
resize: revision 2: step 2 of 2 (1 new of 2 available)
  REVISION  RECENT CALLS  ERRORS    P99
  1         900           0 (0.0%)  12.0 ms
  2         200           2 (1.0%)  250.0 ms
resize: revision 2 is rolled out, 2 of 2 available
  revision 2 failed 0 of 9 calls; revision 1, 0 of 4
`)
}
