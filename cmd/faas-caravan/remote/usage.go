package remote

import (
	"fmt"
	"slices"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// usageText is a table of what the replicas use, after an empty line. It is empty if none has figures.
func usageText(replicas []report.Replica) string {
	if !slices.ContainsFunc(replicas, func(r report.Replica) bool { return r.Usage != nil }) {
		return ""
	}
	var t table
	for _, r := range replicas {
		id := fmt.Sprintf("%.12s", r.ID)
		if u := r.Usage; u != nil {
			t.add(id,
				ofLimit(u.MilliCPU, u.MilliCPULimit, func(n float64) string { return fmt.Sprintf("%.0fm", n) }),
				ofLimit(float64(u.MemoryBytes), u.MemoryLimitBytes, func(n float64) string { return spec.FormatMemory(int64(n)) }))
		} else if r.Available {
			t.add(id, "unknown", "unknown")
		}
	}
	return "\n" + t.under("REPLICA", "CPU", "MEMORY").String()
}

func ofLimit(used float64, limit int64, format func(float64) string) string {
	if limit == 0 {
		return format(used) + ", no limit"
	}
	return fmt.Sprintf("%s of %s (%.0f%%)", format(used), format(float64(limit)), 100*used/float64(limit))
}
