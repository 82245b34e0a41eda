package remote

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/docker/go-units"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

func functionOf(call report.Call) string {
	return spec.ID{Name: call.Function, Namespace: call.Namespace}.String()
}

// describeCalls puts each function's name above its calls, since an ID takes half of a line.
func describeCalls(list api.AsyncList) string {
	var queue table
	queue.add("Whole queue:", describeBacklog(list.Queue.Backlog))
	queue.add("Size:", units.BytesSize(float64(list.Queue.Bytes))+" of "+units.BytesSize(float64(list.Queue.MaxBytes)))
	queue.add("Replicas:", strconv.Itoa(list.Queue.Replicas))
	text := queue.String()
	if len(list.Calls) == 0 {
		return text + "\nThere are no such calls.\n"
	}
	byFunction := map[string][]report.Call{}
	for _, call := range list.Calls {
		byFunction[functionOf(call)] = append(byFunction[functionOf(call)], call)
	}
	for _, name := range slices.Sorted(maps.Keys(byFunction)) {
		var t table
		t.add("ID", "STATE", "AGE", "ATTEMPTS", "LAST")
		for _, call := range byFunction[name] {
			last := "-"
			if n := len(call.Attempts); n > 0 {
				last = statusOf(call.Attempts[n-1])
			}
			t.add(call.ID, string(call.State), age(call.SubmittedAt), strconv.Itoa(len(call.Attempts)), last)
		}
		text += "\n" + printable(name) + ":\n" + t.String()
	}
	return text
}

func describeBacklog(b report.Backlog) string {
	text := fmt.Sprintf("%d waiting, %d running, %d calling back, %d failed", b.Waiting, b.Running, b.Callbacks, b.Failed)
	if !b.Oldest.IsZero() {
		text += "; oldest " + age(b.Oldest)
	}
	return text
}

func statusOf(attempt report.Attempt) string {
	if attempt.Status == 0 {
		return "no reply"
	}
	return strconv.Itoa(attempt.Status)
}

func describeCall(call report.Call) string {
	var t table
	t.add("Call:", call.ID)
	t.add("Function:", functionOf(call))
	t.add("Submitted:", moment(call.SubmittedAt))
	t.add("State:", strings.TrimSuffix(string(call.State)+": "+call.Reason, ": "))
	if !call.NextAttemptAt.IsZero() {
		t.add("Next attempt:", moment(call.NextAttemptAt))
	}
	return t.String() + describeAttempts("ATTEMPT", call.Attempts) + describeAttempts("CALLBACK", call.Callbacks) +
		describeContent("Request", call.Request) + describeContent("Reply", call.Reply)
}

func describeAttempts(kind string, attempts []report.Attempt) string {
	if len(attempts) == 0 {
		return ""
	}
	var t table
	t.add(kind, "AT", "TOOK", "STATUS")
	for i, attempt := range attempts {
		took := time.Duration(attempt.Seconds * float64(time.Second)).Round(time.Millisecond)
		t.add(strconv.Itoa(i+1), attempt.At.UTC().Format(time.RFC3339), took.String(), strings.TrimSuffix(statusOf(attempt)+": "+attempt.Error, ": "))
	}
	return "\n" + t.String()
}

func describeContent(kind string, content *report.Content) string {
	if content == nil {
		return ""
	}
	body := string(content.Body)
	if !utf8.ValidString(body) && !content.Truncated || strings.ContainsRune(body, 0) {
		body = fmt.Sprintf("(%d bytes that are not text: --json gives them)", len(body))
	}
	if content.Truncated {
		body += "\n(the rest is not shown)"
	}
	var b strings.Builder
	b.WriteString(strings.TrimRight("\n"+kind+": "+printable(content.Path), " ") + "\n")
	for line := range strings.Lines(strings.TrimLeft(strings.TrimRight(content.Header, "\r\n")+"\n\n"+body, "\n")) {
		b.WriteString(strings.TrimRight("  "+printable(strings.TrimRight(line, "\r\n")), " ") + "\n")
	}
	return b.String()
}

// backlogTable has the functions with async calls, and is empty without any.
func backlogTable(functions []api.FunctionStatus) (t table) {
	for _, f := range functions {
		if b := f.Async; b != (report.Backlog{}) {
			t.add(nameOf(f), strconv.Itoa(b.Waiting), strconv.Itoa(b.Running), strconv.Itoa(b.Callbacks), strconv.Itoa(b.Failed), age(b.Oldest))
		}
	}
	return t.under("ASYNC", "WAITING", "RUNNING", "CALLING BACK", "FAILED", "OLDEST")
}

// scheduleTable has the functions that ask for a schedule, and is empty without any.
func scheduleTable(functions []api.FunctionStatus) (t table) {
	for _, f := range functions {
		if s := f.Schedule; s != nil {
			t.add(nameOf(f), relative(s.Last.Due), relative(s.Next), cmp.Or(s.Reason, s.Expression))
		}
	}
	return t.under("SCHEDULED", "LAST RUN", "NEXT RUN", "SCHEDULE")
}

func (t *table) addSchedule(s *report.Schedule) {
	if s.Expression != "" {
		t.add("Schedule:", s.Expression)
	}
	switch {
	case s.Next.IsZero():
		t.add("Next run:", strings.TrimSuffix("none: "+s.Reason, ": "))
	default:
		t.add("Next run:", strings.TrimSuffix(moment(s.Next)+", but "+s.Reason, ", but "))
	}
	if last := s.Last; last.CallID != "" {
		text := moment(last.Due)
		if late := last.QueuedAt.Sub(last.Due).Truncate(time.Second); late > 0 {
			text += fmt.Sprintf(", %s late", late)
		}
		t.add("Last run:", text)
		t.add("", "call "+last.CallID)
	}
}
