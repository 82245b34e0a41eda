package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"
	"time"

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
	examineProfiles := func(ctx context.Context) []orchestrators.Finding {
		return profiles.NewFile(d.ProfilesFile).Examine(ctx, driver)
	}
	var findings []orchestrators.Finding
	for _, examine := range []func(context.Context) []orchestrators.Finding{driver.Examine, images.New(d.images()).Examine, examineProfiles, d.examine} {
		ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
		findings = append(findings, examine(ctx)...)
		cancel()
	}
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

func printFindings(out io.Writer, findings []orchestrators.Finding) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, f := range findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", f.Severity, f.Check, f.Detail)
		if f.Fix != "" {
			fmt.Fprintf(table, "\t\tfix: %s\n", f.Fix)
		}
	}
	return table.Flush()
}
