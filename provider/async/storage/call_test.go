package storage

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Every later release must open this.
const storedFormat1 = "1\n\xb3\x02" + `{"id":"a","name":"Fn","callback":"http://gateway/function/b","submitted":"2027-01-02T03:04:05Z","step":2,` +
	`"due":"2027-01-02T03:04:15Z","deliveries":{"failed":1,"allowed":1,"last":[{"at":"2027-01-02T03:04:05Z","seconds":1.5,"status":500}]},` +
	`"callbacks":{"failed":1},"failure":"f","status":500,"truncated":true}` + "\x02/p\x06A: b\r\n\x01\xff\x06C: d\r\n\x02no"

func TestFormat1(t *testing.T) {
	at := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	want := &Call{
		Stage: CallBackLater, Function: spec.ID{Name: "fn", Namespace: "n"}, ID: "a", Name: "Fn", CallbackURL: "http://gateway/function/b",
		Submitted: at, Step: 2, Due: at.Add(10 * time.Second), Failure: "f", Status: 500, Truncated: true,
		Deliveries: Tries{Failed: 1, Allowed: 1, Last: []report.Attempt{{At: at, Seconds: 1.5, Status: 500}}}, Callbacks: Tries{Failed: 1},
		Path: "/p", Request: Content{"A: b\r\n", []byte{0xff}}, Reply: Content{"C: d\r\n", []byte("no")},
	}
	got, err := decode(want.Lane(), []byte(storedFormat1))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	if data, _ := encode(want); string(data) != storedFormat1 {
		t.Errorf("the format has changed without a new number: %q", data)
	}
	if key("a") != "ypeBEsobvcr6wjGz" {
		t.Errorf("an ID's key has changed to %s", key("a"))
	}
}

func TestAMessageThatIsCutShortOrNewerIsRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cut := storedFormat1[:rapid.IntRange(0, len(storedFormat1)-1).Draw(t, "length")]
		for _, data := range []string{cut, "2" + storedFormat1[1:], format1 + rapid.String().Draw(t, "noise")} {
			if _, err := decode(Lane{}, []byte(data)); !errors.Is(err, ErrFormat) {
				t.Fatalf("%q: %v", data, err)
			}
		}
	})
}
