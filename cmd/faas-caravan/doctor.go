package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/cmd/faas-caravan/layout"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/images"
	"github.com/faas-caravan/faas-caravan/provider/cluster/profiles"
)

const doctorTimeout = 20 * time.Second

type doctor struct {
	clusterSettings
	queueDoctor
	JSON bool `help:"Print the findings as JSON."`
}

func (*doctor) Help() string {
	return "It takes the provider's own settings and changes nothing. It exits 1 if something would stop functions or async calls from running.\n\n" +
		"Example:\n\n\tfaas-caravan doctor --orchestrator swarm"
}

func (d *doctor) Run(ctx context.Context) error {
	driver, err := d.driver(nil)
	if err != nil {
		return err
	}
	findings := d.findings(ctx, driver)
	if d.JSON {
		err = json.NewEncoder(os.Stdout).Encode(findings)
	} else {
		err = printFindings(os.Stdout, findings)
	}
	if slices.ContainsFunc(findings, func(f orchestrators.Finding) bool { return f.Severity == orchestrators.SeverityError }) {
		return errors.New("functions or async calls cannot run until the errors are fixed")
	}
	return err
}

func (d *doctor) findings(ctx context.Context, driver orchestrators.Driver) (findings []orchestrators.Finding) {
	examineProfiles := func(ctx context.Context) []orchestrators.Finding {
		return profiles.NewFile(d.ProfilesFile).Examine(ctx, driver)
	}
	for _, examine := range []func(context.Context) []orchestrators.Finding{driver.Examine, images.New(d.images()).Examine, examineProfiles, d.examine} {
		ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
		findings = append(findings, examine(ctx)...)
		cancel()
	}
	return findings
}

func printFindings(out *os.File, findings []orchestrators.Finding) error {
	var rows [][]string
	for _, f := range findings {
		rows = append(rows, []string{string(f.Severity), f.Check, f.Detail})
		if f.Fix != "" {
			rows = append(rows, []string{"", "", "fix: " + f.Fix})
		}
	}
	width, terminal := layout.Width(out)
	if !terminal {
		width = math.MaxInt // A finding stays on one line, to be searched.
	}
	_, err := io.WriteString(out, layout.Table(rows, width))
	return err
}
