package token

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestRequestsAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		request Request
		want    string
	}{
		{Request{Name: " CI ", Role: " Deploy"}, "ci deploy [openfaas-fn] 0001-01-01T00"},
		{Request{"a", "view", []string{"shop, blog", " shop"}, "Never"}, "a view [blog shop] 0001-01-01T00"},
		{Request{"a", "view", []string{"shop", "*"}, "90d"}, "a view [*] 2027-04-04T12"},
		{Request{"a", "view", nil, "1 Week 2h"}, "2027-01-11T14"},
		{Request{"a", "view", nil, " 2030-01-31"}, "2030-01-31T00"},
		{Request{"a", "view", nil, "2030-01-31t09:00:00+02:00"}, "2030-01-31T07"},
		{Request{"a", "view", nil, "30"}, "not understood"},
		{Request{"a", "view", nil, "0s"}, "not in the future"},
		{Request{"a", "view", nil, "2020-01-01"}, "not in the future"},
		{Request{"a", "admin", nil, ""}, "use invoke, view or deploy"},
		{Request{"a", "", nil, ""}, "use invoke, view or deploy"},
		{Request{"Admin", "view", nil, ""}, "stands for the password"},
		{Request{"a_b", "view", nil, ""}, `as in "a-b"`},
		{Request{"caravan_a_SECRET", "view", nil, ""}, "not the token"},
		{Request{"a", "view", []string{"Shop"}, ""}, "lower-case"},
	} {
		grant, err := c.request.Parse(now)
		got := fmt.Sprint(grant.Name, " ", grant.Role, " ", grant.Namespaces, " ", grant.Expires.Format(time.RFC3339))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s, want %s", c.request, got, c.want)
		}
	}
}

func TestASecretIsFoundHoweverItIsSent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-z0-9]([a-z0-9-]{0,20}[a-z0-9])?`).Draw(t, "name")
		secret, user := NewSecret(name), rapid.StringMatching(`[ -9]{0,8}`).Draw(t, "user")
		login := base64.StdEncoding.EncodeToString([]byte(user + ":" + string(secret) + "\n"))
		asUser := base64.StdEncoding.EncodeToString([]byte(secret + ":"))
		for _, header := range []string{"Bearer %s", "bearer  %s ", "Token %s", "%s", `Bearer "%s"`, "Bearer:%s, Basic YTpi", "BASIC " + login + "%.0s", "Basic " + asUser + "%.0s"} {
			if found, ok := In(fmt.Appendf(nil, header, secret)); !ok || found != secret || found.Name() != name {
				t.Fatalf("%q gave %q", header, found)
			}
		}
	})
}

func TestAFunctionsOwnCredentialIsNoToken(t *testing.T) {
	for _, header := range []string{"", "Bearer", "Bearer caravan_x", "Basic Y2FyYXZhbl9hZG1pbjpjYXJhdmFuX3B3", "Basic YTpi", "Basic !"} {
		if found, ok := In([]byte(header)); ok {
			t.Errorf("%q gave %q", header, found)
		}
	}
}

func TestFindMatchesTheShapeOfASecret(t *testing.T) {
	shape := regexp.MustCompile(prefix + `[a-z0-9-]{1,63}_[A-Z2-7]{20,40}`)
	near := rapid.StringMatching(`(( |caravan_)?caravan_([a-z0-9-]{0,2}|[a-z]{62,64})_?([A-Z2-7]{19,21}|[A-Z]{39,41}|)[a18]?){0,3}`)
	rapid.Check(t, func(t *rapid.T) {
		text := near.Draw(t, "text")
		if got, want := string(find([]byte(text))), shape.FindString(text); got != want {
			t.Fatalf("%q gave %q, want %q", text, got, want)
		}
	})
}

func BenchmarkIn(b *testing.B) {
	header := []byte("Bearer " + NewSecret("shop-ci"))
	for b.Loop() {
		In(header)
	}
}
