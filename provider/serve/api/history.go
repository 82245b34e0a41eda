package api

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Revision is one entry of a function's history.
type Revision struct {
	Revision    int       `json:"revision"`
	CreatedAt   time.Time `json:"createdAt"`
	Author      string    `json:"author,omitempty"`
	Image       string    `json:"image"`
	PinnedImage string    `json:"pinnedImage,omitempty"`
	UndoOf      int       `json:"undoOf,omitempty"`
	Failure     string    `json:"failure,omitempty"`
	// Served says that it proved good at some time.
	Served bool `json:"served"`
	// LastOutput is the end of what it printed, once it has failed or its replicas have been stopped.
	LastOutput string `json:"lastOutput,omitempty"`
	// Changes says how it differs from the entry before it. The oldest has none.
	Changes []string `json:"changes,omitempty"`
}

func newHistory(revisions []report.Revision, withValues bool) []Revision {
	history := make([]Revision, len(revisions))
	for i, r := range revisions {
		history[i] = Revision{
			Revision: r.Number, CreatedAt: r.CreatedAt, Author: r.Author, Image: r.Spec.Image, UndoOf: r.UndoOf, Failure: r.Failure,
			Served: r.Served, LastOutput: string(r.LastOutput),
		}
		if r.Image.Pinned {
			history[i].PinnedImage = r.Image.Reference
		}
		if i > 0 {
			history[i].Changes = changesBetween(revisions[i-1], r, withValues)
		}
	}
	return history
}

func changesBetween(before, after report.Revision, withValues bool) []string {
	was, is := before.Spec.Sent, after.Spec.Sent
	var c changes
	c.text("image", was.Image, is.Image)
	if was.Image == is.Image {
		c.text("image digest", shortDigest(before.Image), shortDigest(after.Image))
	}
	variable := shown
	if !withValues {
		variable = hidden
	}
	if was.EnvProcess != is.EnvProcess {
		c = append(c, "envProcess: "+variable(was.EnvProcess, was.EnvProcess != "")+" -> "+variable(is.EnvProcess, is.EnvProcess != ""))
	}
	c.pairs("env", was.Env, is.Env, variable)
	c.pairs("label", was.Labels, is.Labels, shown)
	c.pairs("annotation", was.Annotations, is.Annotations, shown)
	c.text("secrets", strings.Join(was.Secrets, ", "), strings.Join(is.Secrets, ", "))
	c.text("constraints", strings.Join(was.Constraints, ", "), strings.Join(is.Constraints, ", "))
	c.text("limits.memory", was.Limits.Memory, is.Limits.Memory)
	c.text("limits.cpu", was.Limits.CPU, is.Limits.CPU)
	c.text("GPUs", spec.FormatGPUs(before.Spec.Limits.GPUs), spec.FormatGPUs(after.Spec.Limits.GPUs))
	if profile := after.Spec.Profile; profile != nil && !profile.Equal(before.Spec.Profile) {
		c = append(c, profile.String()+": taken from the file anew")
	}
	c.text("requests.memory", was.Requests.Memory, is.Requests.Memory)
	c.text("requests.cpu", was.Requests.CPU, is.Requests.CPU)
	c.text("readOnlyRootFilesystem", strconv.FormatBool(was.ReadOnlyRoot), strconv.FormatBool(is.ReadOnlyRoot))
	switch {
	case len(c) > 0:
		return c
	case len(is.Secrets) > 0:
		return []string{"same spec: a secret changed, or it was deployed again"}
	}
	return []string{"same spec, deployed again"}
}

func shortDigest(image spec.Image) string {
	_, digest, _ := strings.Cut(image.Reference, "@")
	return fmt.Sprintf("%.19s", digest)
}

type changes []string

func (c *changes) text(field, was, is string) {
	if was != is {
		*c = append(*c, field+": "+shown(was, was != "")+" -> "+shown(is, is != ""))
	}
}

func (c *changes) pairs(kind string, was, is map[string]string, show func(value string, present bool) string) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		old, had := was[key]
		value, has := is[key]
		if had != has || old != value {
			*c = append(*c, kind+" "+key+": "+show(old, had)+" -> "+show(value, has))
		}
	}
}

func hidden(_ string, present bool) string { return shown(hiddenValue, present) }

// shown quotes only a value that could be misread, and shortens a long one.
func shown(value string, present bool) string {
	const longest = 100
	if !present {
		return "(none)"
	}
	if runes := []rune(value); len(runes) > longest {
		value = string(runes[:longest]) + "..."
	}
	if quoted := strconv.Quote(value); value == "" || strings.Contains(value, " ") || quoted != `"`+value+`"` {
		return quoted
	}
	return value
}
