package api

import (
	"testing"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestPromoteAndAbort(t *testing.T) {
	s := serve(t)
	for request, want := range map[string]struct{ answer, calls string }{
		`PUT /system/functions {"service":"a","promote":{}}`:                    {`202 {"revision":5}`, "promote a"},
		`PUT /system/functions {"service":"a","namespace":"prod","abort":{}}`:   {`202 {"revision":5}`, "abort a.prod"},
		`PUT /system/functions?namespace=prod {"service":"a","promote":{}}`:     {`202 {"revision":5}`, "promote a.prod"},
		`POST /system/functions {"service":"a","abort":{}}`:                     {"400 abort: send it with PUT", ""},
		`PUT /system/functions {"service":"a","promote":{},"abort":{}}`:         {"400 only service and namespace", ""},
		`PUT /system/functions {"service":"a","undo":{},"abort":{}}`:            {"400 only service and namespace", ""},
		`PUT /system/functions {"service":"a","image":"r.test/a","promote":{}}`: {"400 only service and namespace", ""},
		`PUT /system/functions {"service":"a","promote":{"to":2}}`:              {`400 "to" is not known`, ""},
		`PUT /system/functions {"service":"a","abort":false}`:                   {"400 expected an object", ""},
		`PUT /system/functions {"abort":{}}`:                                    {"400 name is missing", ""},
	} {
		if got, calls := s.do(request), s.taken(); !answers(got, want.answer) || calls != want.calls {
			t.Errorf("%s\nanswered %s after %q; want %+v", request, got, calls, want)
		}
	}

	s.fail(orchestrators.Errorf(orchestrators.ErrConflict, "the rollout of a is complete"))
	if got := s.do(`PUT /system/functions {"service":"a","abort":{}}`); !answers(got, "409 is complete") {
		t.Errorf("a late abort got %s", got)
	}
}
