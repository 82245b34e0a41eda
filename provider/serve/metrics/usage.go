package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

var (
	replicaLabels = []string{"function", "namespace", "replica", "node"}

	cpu         = prometheus.NewDesc("faas_caravan_replica_cpu_cores", "The CPU that the replica was last seen to use.", replicaLabels, nil)
	cpuLimit    = prometheus.NewDesc("faas_caravan_replica_cpu_limit_cores", "The replica's CPU limit; absent if it has none.", replicaLabels, nil)
	memory      = prometheus.NewDesc("faas_caravan_replica_memory_bytes", "The memory that the replica was last seen to use, less inactive file cache.", replicaLabels, nil)
	memoryLimit = prometheus.NewDesc("faas_caravan_replica_memory_limit_bytes", "The replica's memory limit; absent if it has none.", replicaLabels, nil)
)

// Usage collects the figures of the replicas that it returns.
type Usage func() []report.MeasuredReplica

// Describe implements prometheus.Collector.
func (Usage) Describe(out chan<- *prometheus.Desc) {
	out <- cpu
	out <- cpuLimit
	out <- memory
	out <- memoryLimit
}

// Collect implements prometheus.Collector.
func (list Usage) Collect(out chan<- prometheus.Metric) {
	for _, r := range list() {
		gauge := func(desc *prometheus.Desc, value float64) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, r.Function.Name, r.Function.Namespace, r.Replica, r.Node)
		}
		gauge(cpu, r.MilliCPU/1000)
		gauge(memory, float64(r.MemoryBytes))
		if r.MilliCPULimit > 0 {
			gauge(cpuLimit, float64(r.MilliCPULimit)/1000)
		}
		if r.MemoryLimitBytes > 0 {
			gauge(memoryLimit, float64(r.MemoryLimitBytes))
		}
	}
}
