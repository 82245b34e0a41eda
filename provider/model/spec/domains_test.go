package spec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/openfaas/faas-provider/types"
)

func domainsOf(key, value string) (string, error) {
	_, s, err := Parse(types.FunctionDeployment{Service: "fn", Image: "fn", Annotations: &map[string]string{key: value}})
	if err != nil {
		return "", err
	}
	domains, err := s.Domains()
	return fmt.Sprint(domains), err
}

func TestDomainsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"shop.example.com, example.com/api":          "[example.com/api shop.example.com]",
		" Shop.Example.COM.:443 \n shop.example.com": "[shop.example.com]",
		"HTTPS://example.com/API/;http://a.test/*":   "[a.test example.com/API]",
		"example.com//api//v1/*,":                    "[example.com/api/v1]",
		"Bücher.example, xn--bcher-kva.example":      "[xn--bcher-kva.example]",
		"localhost r3--x.example.com/.well-known":    "[localhost r3--x.example.com/.well-known]",
		" ": "[]",
	} {
		if got, err := domainsOf(" Com.OpenFaaS.Domains", text); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestWrongDomainsNameTheCause(t *testing.T) {
	var many string
	for i := range maxDomains + 1 {
		many += fmt.Sprintf("h%d.test,", i)
	}
	for want, texts := range map[string][]string{
		"wildcard":     {"*.example.com"},
		"an address":   {"192.0.2.1", "[2001:db8::1]:443"},
		"host name":    {"/api", "a..b", "a.test..", "-a.test", "a_b.test", "user@a.test", "ftp://a.test", `["a.test"]`, strings.Repeat("a", 64) + ".test"},
		"path":         {"a.test/../b", "a.test/a%2Fb", "a.test/a?b", "a.test/*/b", "a.test/" + strings.Repeat("a", 255)},
		"more than 32": {many},
	} {
		for _, text := range texts {
			if _, err := domainsOf(DomainsKey, text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", text, err, want)
			}
		}
	}
	if _, err := domainsOf("com.openfaas.domain", "a.test"); err == nil || !strings.Contains(err.Error(), "did you mean "+DomainsKey) {
		t.Errorf("got %v", err)
	}
}
