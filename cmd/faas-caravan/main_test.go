package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
)

func TestReferenceListsEverySettingAndEveryCommandHasAnExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	var check func(*kong.Node)
	check = func(command *kong.Node) {
		for _, flag := range command.Flags {
			if (command.Name == "serve" || command.Name == "queue" || command.Name == "builder") && (len(flag.Envs) != 1 || !strings.Contains(string(page), "`"+flag.Envs[0]+"`")) {
				t.Errorf("docs/reference.md does not list the variable %q of --%s", flag.Envs, flag.Name)
			}
		}
		if !strings.Contains(command.Help+command.Detail, "Example") {
			t.Errorf("the help of %q has no example", command.Name)
		}
		for _, child := range command.Children {
			check(child)
		}
	}
	check(newParser(new(commands)).Model.Node)
}

func TestSettingsAreReadAsPeopleTypeThem(t *testing.T) {
	for name, value := range map[string]string{
		"orchestrator": " Swarm ", "basic_auth": "No", "standalone": "ON", "write_timeout": "2 min", "hold_timeout": "90", "port": " 9000", "default_memory": "1 GB",
	} {
		t.Setenv(name, value)
	}
	var got commands
	if _, err := newParser(&got).Parse([]string{"--reuse-port", "--pin-images=false", "--log-format", "JSON"}); err != nil {
		t.Fatal(err)
	}
	s := got.Serve
	if s.Orchestrator != "swarm" || bool(s.BasicAuth || s.PinImages || !s.Standalone || !s.ReusePort) || s.Port != 9000 || s.DefaultMemory != 1<<30 || s.LogFormat != "json" ||
		time.Duration(s.WriteTimeout) != 2*time.Minute || time.Duration(s.HoldTimeout) != 90*time.Second {
		t.Errorf("got %+v", s)
	}
}

func TestWrongSettingIsNamed(t *testing.T) {
	for name, value := range map[string]string{"basic_auth": "maybe", "hold_limit": "0", "write_timeout": "0s", "default_cpu": "1000", "advertise_address": "10.0.0.1:80"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			if _, err := newParser(new(commands)).Parse(nil); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("got %v", err)
			}
		})
	}
}
