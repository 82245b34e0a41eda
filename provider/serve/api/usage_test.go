package api

import (
	"context"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func (c *control) Usage(context.Context, spec.ID) *report.Usage {
	return &report.Usage{MilliCPU: 12.5, MemoryBytes: 1 << 20}
}

func TestUsageIsGivenOnlyWhenAsked(t *testing.T) {
	s := serve(t)
	s.do(`POST /system/functions {"service":"a","image":"r.test/a"}`)
	for query, want := range map[string]bool{"": false, "usage=false": false, "usage=1": true, "usage=True": true} {
		got := s.do("GET /system/function/a?" + query)
		if strings.Contains(got, `"usage":{"cpu":12.5,"totalMemoryBytes":1048576}`) != want || !strings.HasPrefix(got, "200") {
			t.Errorf("?%s answered %s", query, got)
		}
	}
}
