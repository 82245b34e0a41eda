package spec

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	nvidiaKey, amdKey, intelKey = "nvidia.com/gpu", "amd.com/gpu", "intel.com/gpu"

	maxGPUs = 64
)

func parseGPUs(field string, sent *types.FunctionResources) (orchestrators.GPUs, error) {
	var failure error
	count := func(key, text string) int64 {
		n, err := wholeNumber(0, maxGPUs)(cmp.Or(strings.TrimSpace(text), "0"))
		if err != nil {
			failure = cmp.Or(failure, orchestrators.Invalid("%s.%s: %w", field, key, err))
		}
		return int64(n)
	}
	gpus := orchestrators.GPUs{Nvidia: count(nvidiaKey, sent.NvidiaGPU), AMD: count(amdKey, sent.AmdGPU)}
	if count(intelKey, sent.IntelGPU) > 0 {
		return gpus, orchestrators.Invalid("%s.%s: only %s and %s are supported: remove it", field, intelKey, nvidiaKey, amdKey)
	}
	return gpus, failure
}

// moveGPUsToLimits takes a request for GPUs as their limit, since a GPU is never lent to another replica.
func (s *Spec) moveGPUsToLimits() error {
	requested := s.Requests.GPUs
	s.Limits.GPUs, s.Requests.GPUs = cmp.Or(s.Limits.GPUs, requested), orchestrators.GPUs{}
	if cmp.Or(requested, s.Limits.GPUs) != s.Limits.GPUs {
		return orchestrators.Invalid("requests has %s but limits has %s: give GPUs in limits alone", FormatGPUs(requested), FormatGPUs(s.Limits.GPUs))
	}
	return nil
}

// FormatGPUs writes them for a message: "1 nvidia.com/gpu". None is empty.
func FormatGPUs(gpus orchestrators.GPUs) string {
	var parts []string
	if gpus.Nvidia > 0 {
		parts = append(parts, fmt.Sprint(gpus.Nvidia, " ", nvidiaKey))
	}
	if gpus.AMD > 0 {
		parts = append(parts, fmt.Sprint(gpus.AMD, " ", amdKey))
	}
	return strings.Join(parts, " and ")
}
