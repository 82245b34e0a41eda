package record

import "slices"

// Write is a volume that a workload's replicas write to.
type Write struct {
	Volume string `json:"volume"`
	Shared bool   `json:"shared,omitempty"`
}

// Writes is all those of one workload.
type Writes []Write

// Writes returns the volumes that a workload of the revision writes to.
func (r *Revision) Writes() (writes Writes) {
	for _, volume := range r.Spec.Grants().Volumes {
		if !volume.ReadOnly {
			writes = append(writes, Write{Volume: volume.Source, Shared: volume.Shared})
		}
	}
	return writes
}

// Clash returns a volume that both write to and that either wants for itself, or nothing.
func (w Writes) Clash(other Writes) string {
	for _, mine := range w {
		if slices.ContainsFunc(other, func(theirs Write) bool { return mine.Volume == theirs.Volume && (!mine.Shared || !theirs.Shared) }) {
			return mine.Volume
		}
	}
	return ""
}

// Sole reports whether two replicas that have these writes would clash.
func (w Writes) Sole() bool { return w.Clash(w) != "" }
