package spec

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// checkParser holds a parser to the values it must give, and to a phrase in each refusal.
func checkParser[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad map[string]string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
	for text, phrase := range bad {
		got, err := parse(text)
		if !isRefusal(err, phrase) {
			t.Errorf("%q gave %v, %v; want a refusal with %q", text, got, err, phrase)
		}
	}
}

func isRefusal(err error, phrase string) bool {
	return errors.Is(err, orchestrators.ErrInvalid) && strings.Contains(err.Error(), phrase)
}

func TestParseMemory(t *testing.T) {
	checkParser(t, ParseMemory, map[string]int64{
		"": 0, " ": 0, "0": 0, "0Mi": 0,
		"128Mi": 128 << 20, "128M": 128 << 20, "128 mb": 128 << 20, "5MiB": 5 << 20, "40m": 40 << 20, "10 m": 10 << 20,
		"1.5Gi": 1536 << 20, ".5g": 512 << 20, " 2 GB\n": 2 << 30, "64k": 64 << 10, "1Ti": 1 << 40,
		"134217728": 128 << 20, "512B": 512, "0.0001k": 1,
	}, map[string]string{
		"128": "128Mi", "1.5": "1.5Mi", "-1Mi": "128Mi", "1,5Gi": "1.5Gi", "1 2Mi": "128Mi", "lots": "128Mi", "Mi": "128Mi", "1Gbit": "128Mi",
		"99999999999999999999Gi": "most allowed", strings.Repeat("9", 400): "most allowed",
	})
}

func TestParseCPU(t *testing.T) {
	checkParser(t, ParseCPU, map[string]int64{
		"": 0, "0": 0, "0m": 0, "100m": 100, "100 M": 100, "0.5": 500, ".5": 500, "2": 2000, "2.": 2000, "64": 64000,
		"0.07": 70, "1.1": 1100, "0.0001": 1, "1 core": 1000, "96 Cores": 96000, "2 vCPU": 2000, "250 millicores": 250,
	}, map[string]string{
		"1000": "1000m", "100": "100m", "500000000": "500m", "500MHz": "100m", "-1": "0.5", "0,5": "0.5", "1Gi": "100m",
		"5000 cores": "most allowed", strings.Repeat("9", 400) + "m": "most allowed",
	})
}

func TestParseDuration(t *testing.T) {
	checkParser(t, ParseDuration, map[string]time.Duration{
		"0": 0, "90": 90 * time.Second, "1.5": 1500 * time.Millisecond, "15m": 15 * time.Minute, " 15 MIN ": 15 * time.Minute,
		"1h 30m": 90 * time.Minute, "5m5s": 305 * time.Second, "2 hours": 2 * time.Hour, "900ms": 900 * time.Millisecond,
	}, map[string]string{"": "30s", "-1s": "30s", "-5": "30s", "1 5": "30s", "1 5s": "30s", "1m30": "30s", "soon": "30s", "99999999999999": "30s"})
}

func TestParseBool(t *testing.T) {
	checkParser(t, ParseBool,
		map[string]bool{"true": true, " True ": true, "YES": true, "on": true, "1": true, "false": false, "No": false, "OFF": false, "0": false},
		map[string]string{"": "true or false", "ture": "true or false", "2": "true or false"})
}

func TestFormatQuantities(t *testing.T) {
	for _, c := range [][2]string{
		{FormatMemory(8 << 30), "8 GiB"}, {FormatMemory(1536 << 20), "1.5 GiB"}, {FormatMemory(1023 << 20), "1023 MiB"}, {FormatMemory(0), "0 B"},
		{FormatCPU(500), "0.5 cores"}, {FormatCPU(1000), "1 core"}, {FormatCPU(2001), "2.001 cores"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

// retyped changes the case of each letter and pads the ends, as people do.
func retyped(t *rapid.T, text string) string {
	pad := rapid.SampledFrom([]string{"", " ", "\t", "\r\n"})
	typed := pad.Draw(t, "before")
	for _, r := range text {
		typed += rapid.SampledFrom([]string{strings.ToLower(string(r)), strings.ToUpper(string(r))}).Draw(t, "case")
	}
	return typed + pad.Draw(t, "after")
}

func TestEverySpellingOfAQuantityMeansTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Range(0, 1_000_000).Draw(t, "n")
		memory := retyped(t, fmt.Sprint(n)+rapid.SampledFrom([]string{"m", " m", "mi", "mb", " mib"}).Draw(t, "unit"))
		if got, err := ParseMemory(memory); err != nil || got != n<<20 {
			t.Fatalf("ParseMemory(%q) = %d, %v", memory, got, err)
		}
		for _, cpu := range []string{retyped(t, fmt.Sprint(n, "m")), retyped(t, FormatCPU(n))} {
			if got, err := ParseCPU(cpu); err != nil || got != n {
				t.Fatalf("ParseCPU(%q) = %d, %v", cpu, got, err)
			}
		}
		d := time.Duration(n) * time.Millisecond
		if got, err := ParseDuration(retyped(t, d.String())); err != nil || got != d {
			t.Fatalf("ParseDuration(%v) = %v, %v", d, got, err)
		}
	})
}

func TestNames(t *testing.T) {
	long := strings.Repeat("a", 63)
	split := func(parse func(name, namespace string) (ID, error)) func(string) (ID, error) {
		return func(text string) (ID, error) {
			name, namespace, _ := strings.Cut(text, "|")
			return parse(name, namespace)
		}
	}
	checkParser(t, split(ParseID), map[string]ID{
		"resize": {"resize", DefaultNamespace}, " resize | prod ": {"resize", "prod"}, "3d-print|openfaas-fn": {"3d-print", DefaultNamespace}, long: {long, DefaultNamespace},
	}, map[string]string{
		"": "missing", "My_Func": `"my-func"`, "a.b": `"a-b"`, "-a": `"a"`, "a-": `"a"`, "é": "my-name", long + "a": "63", "a|Prod": `namespace "Prod"`,
	})
	checkParser(t, split(ParseQualifiedID), map[string]ID{
		"a": {"a", DefaultNamespace}, "a.prod": {"a", "prod"}, "a.prod|prod": {"a", "prod"},
	}, map[string]string{"a.prod|dev": "one namespace", "a.b.c": "not valid", ".prod": "missing"})
	checkParser(t, split(ParseSecretID), map[string]ID{
		"tls.key": {"tls.key", DefaultNamespace}, "DB_Password|prod": {"DB_Password", "prod"},
	}, map[string]string{"": "not valid", "..": "not valid", "a/b": "not valid", "a b": "not valid", strings.Repeat("a", 254): "253"})
}
