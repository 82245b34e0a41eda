package swarm

import (
	"testing"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func failureWith(state swarm.TaskState, text string) *orchestrators.Fault {
	return failureOf(swarm.Task{Status: swarm.TaskStatus{State: state, Err: text}})
}

func TestRejectionsAreClassed(t *testing.T) {
	for want, texts := range map[orchestrators.FaultKind][]string{
		orchestrators.ImageMissing: {
			`manifest for r.test/fn:1 not found: manifest unknown: manifest unknown`,
			`manifest for r.test/denied:unauthorized not found: manifest unknown`,
			`repository r.test/fn not found: name unknown: The repository does not exist`,
			`failed to resolve reference "r.test/unauthorized:1": r.test/unauthorized:1: not found`,
			`failed to resolve reference "forbidden:5000/fn:1": forbidden:5000/fn:1: not found`,
		},
		orchestrators.ImageDenied: {
			`Head "http://r.test/v2/fn/manifests/1": no basic auth credentials`,
			`unauthorized: authentication required`,
			`Head "https://r.test/v2/fn/manifests/1": denied`,
			`pull access denied for r.test/fn, repository does not exist or may require 'docker login': denied: Your token has expired`,
			`unknown: failed to resolve reference "r.test/fn:1": unexpected status from HEAD request to http://r.test/v2/fn/manifests/1: 401 Unauthorized`,
			`error from registry: requested access to the resource is denied`,
		},
		orchestrators.PullFailed: {
			`No such image: r.test/unauthorized:1`,
			`Get "http://r.test/v2/": dial tcp 127.0.0.1:5001: connect: connection refused`,
			`failed to resolve reference "r.test/fn:1": failed to do request: Head "https://r.test/v2/fn/manifests/1": EOF`,
			`toomanyrequests: You have reached your pull rate limit`,
			`no matching manifest for linux/amd64 in the manifest list entries`,
			`received unexpected HTTP status: 503 Service Unavailable`,
			`failed to register layer: open /bin/sh: permission denied`,
		},
		orchestrators.OtherFault: {
			`network openfaas not found`,
			`mkdir /var/lib/docker/containers/x: permission denied`,
			`node is missing network attachments, ip addresses may be exhausted`,
		},
	} {
		for _, text := range texts {
			if got := failureWith(swarm.TaskStateRejected, text); got.Kind != want || got.Detail != text {
				t.Errorf("%s: got %+v, want %s", text, got, want)
			}
		}
	}
	if got := failureWith(swarm.TaskStateFailed, "starting container failed: log driver: 401 Unauthorized"); got.Kind != orchestrators.OtherFault {
		t.Errorf("a failure after the pull reads %+v", got)
	}
}

func TestFailureHidesASignedLink(t *testing.T) {
	got := failureWith(swarm.TaskStateRejected, `error pulling image configuration: Get "https://blobs.test/x?Signature=secret&a=b": EOF`)
	if want := `error pulling image configuration: Get "https://blobs.test/x": EOF`; got.Detail != want {
		t.Errorf("got %q, want %q", got.Detail, want)
	}
}
