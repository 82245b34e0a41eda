package spec

import (
	"math"
	"regexp"
	"strconv"

	"github.com/docker/go-units"
	"github.com/openfaas/faas-provider/types"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	maxMemory = units.PiB
	maxCores  = 4096
	// A bare number past these was written for a provider that read it as MB, MHz or nano-CPUs.
	leastBareBytes = units.MiB
	mostBareCores  = 64
)

var (
	memoryQuantity = regexp.MustCompile(`^` + numberPattern + `\s*(b|([kmgt])i?b?)?$`)
	cpuQuantity    = regexp.MustCompile(`^` + numberPattern + `\s*(?:(m|millicores?|millicpus?)|(cores?|v?cpus?))?$`)
	memoryUnits    = map[string]float64{"": 1, "k": units.KiB, "m": units.MiB, "g": units.GiB, "t": units.TiB}
)

// ParseMemory returns bytes. Every unit is binary, as in Docker, so that no
// spelling gives less than its author meant. Empty and zero mean none.
func ParseMemory(text string) (int64, error) {
	if fold(text) == "" {
		return 0, nil
	}
	parts := memoryQuantity.FindStringSubmatch(fold(text))
	if parts == nil {
		return 0, orchestrators.Invalid("%.80q is not an amount of memory: write it like 128Mi or 1.5Gi", text)
	}
	number, ok := decimal(parts[1])
	bytes := math.Ceil(number * memoryUnits[parts[3]])
	switch {
	case !ok || bytes > maxMemory:
		return 0, orchestrators.Invalid("%.80q is more memory than the most allowed, %s", text, FormatMemory(maxMemory))
	case parts[2] == "" && bytes > 0 && bytes < leastBareBytes:
		return 0, orchestrators.Invalid("%.80q has no unit: for megabytes write %.80sMi", text, parts[1])
	}
	return int64(bytes), nil
}

// ParseCPU returns thousandths of a core. Empty and zero mean none.
func ParseCPU(text string) (int64, error) {
	if fold(text) == "" {
		return 0, nil
	}
	parts := cpuQuantity.FindStringSubmatch(fold(text))
	if parts == nil {
		return 0, orchestrators.Invalid("%.80q is not an amount of CPU: write cores like 0.5 or 2, or thousandths of a core like 100m", text)
	}
	number, bare := parts[1], parts[2]+parts[3] == ""
	if parts[2] != "" {
		number += "m"
	}
	cores, err := resource.ParseQuantity(number)
	switch {
	case err == nil && bare && cores.CmpInt64(mostBareCores) > 0:
		return 0, orchestrators.Invalid("%.80q has no unit, and MHz and nano-CPUs are not read: write thousandths of a core like %sm, or cores like 0.5 or \"96 cores\"",
			text, likelyMilliCPU(cores.AsApproximateFloat64()))
	case err != nil || cores.CmpInt64(maxCores) > 0:
		return 0, orchestrators.Invalid("%.80q is more CPU than the most allowed, %d cores", text, maxCores)
	}
	return cores.MilliValue(), nil
}

// likelyMilliCPU guesses what a bare number meant, for a message.
func likelyMilliCPU(bare float64) string {
	const nanoPerMilli = 1e6
	if bare >= nanoPerMilli {
		bare /= nanoPerMilli
	}
	return strconv.FormatFloat(min(bare, maxCores*1000), 'f', 0, 64)
}

// FormatMemory writes bytes for a message: "8 GiB".
func FormatMemory(bytes int64) string {
	return units.CustomSize("%.4g %s", float64(bytes), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"})
}

// FormatCPU writes thousandths of a core for a message: "0.5 cores".
func FormatCPU(milliCPU int64) string {
	if milliCPU == 1000 {
		return "1 core"
	}
	return strconv.FormatFloat(float64(milliCPU)/1000, 'f', -1, 64) + " cores"
}

func parseResources(field string, sent *types.FunctionResources) (Quantities, orchestrators.Resources, error) {
	var parsed orchestrators.Resources
	if sent == nil {
		return Quantities{}, parsed, nil
	}
	var err error
	if parsed.GPUs, err = parseGPUs(field, sent); err != nil {
		return Quantities{}, parsed, err
	}
	if parsed.MemoryBytes, err = ParseMemory(sent.Memory); err != nil {
		return Quantities{}, parsed, orchestrators.Invalid("%s.memory: %w", field, err)
	}
	if parsed.MilliCPU, err = ParseCPU(sent.CPU); err != nil {
		return Quantities{}, parsed, orchestrators.Invalid("%s.cpu: %w", field, err)
	}
	quantities := Quantities{Memory: sent.Memory, CPU: sent.CPU}
	// Earlier releases took a count of 0 and left it out, so it must not look like a change.
	if parsed.GPUs != (orchestrators.GPUs{}) {
		quantities.NvidiaGPU, quantities.AMDGPU = sent.NvidiaGPU, sent.AmdGPU
	}
	return quantities, parsed, nil
}

func checkRequests(requests, limits orchestrators.Resources) error {
	const message = "requests.%[1]s (%[2]s) is above limits.%[1]s (%[3]s): lower the request or raise the limit"
	switch {
	case limits.MemoryBytes > 0 && requests.MemoryBytes > limits.MemoryBytes:
		return orchestrators.Invalid(message, "memory", FormatMemory(requests.MemoryBytes), FormatMemory(limits.MemoryBytes))
	case limits.MilliCPU > 0 && requests.MilliCPU > limits.MilliCPU:
		return orchestrators.Invalid(message, "cpu", FormatCPU(requests.MilliCPU), FormatCPU(limits.MilliCPU))
	}
	return nil
}
