package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// health stands in for curl, which a scratch image lacks.
type health struct {
	metricsSetting
}

func (*health) Help() string {
	return "Example:\n\n\tHEALTHCHECK CMD [\"/faas-caravan\", \"health\"]"
}

func (h *health) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/healthz", h.MetricsPort), nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("nothing answers on metrics_port: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<10))
		return fmt.Errorf("%s", bytes.TrimSpace(reason))
	}
	return nil
}
