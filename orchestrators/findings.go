package orchestrators

// Severity grades a Finding.
type Severity string

// The severities. Only SeverityError stops functions from running.
const (
	SeverityOK      Severity = "ok"
	SeverityWarning Severity = "warning"
	SeverityError   Severity = "error"
)

// Finding is the result of one check of a cluster.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Detail   string   `json:"detail"`
	Fix      string   `json:"fix,omitempty"`
}

// Passed is a finding with nothing to fix.
func Passed(check, detail string) Finding {
	return Finding{Check: check, Severity: SeverityOK, Detail: detail}
}

// Warning is a finding that makes functions run less well.
func Warning(check, detail, fix string) Finding {
	return Finding{Check: check, Severity: SeverityWarning, Detail: detail, Fix: fix}
}

// Failure is a finding that stops functions from running.
func Failure(check, detail, fix string) Finding {
	return Finding{Check: check, Severity: SeverityError, Detail: detail, Fix: fix}
}
