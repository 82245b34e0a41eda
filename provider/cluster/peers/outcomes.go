package peers

import (
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// Outcomes is how one provider's calls to a function have gone.
type Outcomes struct {
	// Recent is by revision.
	Recent map[int]judge.Calls `json:"recent,omitempty"`
	Trial  *Trial              `json:"trial,omitempty"`
}

// Trial is the evidence from one stage of a workload's trial.
type Trial struct {
	Workload orchestrators.WorkloadID `json:"workload"`
	Stage    int                      `json:"stage"`
	Evidence judge.Evidence           `json:"evidence"`
}

// Evidence adds up what all providers have seen in the stage that the function's trial is in.
func Evidence(f *record.Function, all []Outcomes) judge.Evidence {
	var sum judge.Evidence
	for _, outcomes := range all {
		if trial := outcomes.Trial; trial != nil && trial.Workload == f.Target && trial.Stage == f.Rollout.Trial.Stage {
			sum = sum.Plus(trial.Evidence)
		}
	}
	return sum
}

// Recent adds up the recent calls of all providers, by revision.
func Recent(all []Outcomes) map[int]judge.Calls {
	sum := map[int]judge.Calls{}
	for _, outcomes := range all {
		for revision, calls := range outcomes.Recent {
			sum[revision] = sum[revision].Plus(calls)
		}
	}
	return sum
}
