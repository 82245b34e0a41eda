package callback

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func rule(t *testing.T, text string) (r Rule) {
	t.Helper()
	if err := r.UnmarshalText([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestOnlyPublicAddressesAreAllowedByDefault(t *testing.T) {
	for addresses, want := range map[string]bool{
		"1.2.3.4 172.32.0.1 100.128.0.1 2600::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4":                                                                    true,
		"0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.9.9.9 169.254.1.1 172.17.0.1 192.168.0.1 192.0.0.1 198.18.0.1 224.0.0.1 255.255.255.255": false,
		":: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 fd00::1 fe80::1%eth0 fec0::1 ff02::1":                false,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if err := (Rule{}).Check("host", netip.MustParseAddr(address)); (err == nil) != want {
				t.Errorf("%s: %v", address, err)
			}
		}
	}
	if (Rule{}).Check("host", netip.Addr{}) == nil {
		t.Error("the zero address is allowed")
	}
}

func TestAnAddressHasOneAnswerHoweverItIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		addr := netip.AddrFrom4([4]byte(rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "address")))
		want := Rule{}.Check("", addr) == nil
		for _, host := range []string{addr.String(), addr.String() + ".", "[::ffff:" + addr.String() + "]", "[64:ff9b::" + addr.String() + "]", "public.example@" + addr.String()} {
			if _, err := (Rule{}).Parse("http://" + host + ":80/"); (err == nil) != want {
				t.Fatalf("%s: %v", host, err)
			}
		}
	})
}

func TestTheOperatorAddsRangesAndHosts(t *testing.T) {
	r := rule(t, "10.1.0.0/16, 192.168.0.7 fd00::/8,Hooks.internal,*.svc.local")
	for pair, want := range map[string]bool{
		"a 10.1.2.3": true, "a ::ffff:10.1.2.3": true, "a 10.2.0.1": false, "a 192.168.0.7": true, "a 192.168.0.8": false, "a fd00::1": true,
		"HOOKS.internal. 10.9.0.1": true, "a.hooks.internal 10.9.0.1": false, "a.b.svc.local 10.9.0.1": true, "asvc.local 10.9.0.1": false,
	} {
		host, address, _ := strings.Cut(pair, " ")
		if err := r.Check(host, netip.MustParseAddr(address)); (err == nil) != want {
			t.Errorf("%s: %v", pair, err)
		}
	}
	for _, text := range []string{"*", "10.0.0.0/33", "10.0.0", "host:80", "http://host", ".host"} {
		if new(Rule).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestParse(t *testing.T) {
	const refused = "refused"
	for text, want := range map[string]string{
		"https://hooks.example/a?b": "", "http://gateway:8080/function/a": SyncRoute, "http://Gateway.openfaas./async-function/a/b": AsyncRoute,
		"http://gateway.example/function/a": "", "http://gateway/system/functions": refused, "http://gateway/function/": refused,
		"http://gateway/function/a?b c": refused, "http://localhost/": refused, "http://a.localhost/": refused, "ftp://hooks.example/": refused,
		"/function/a": refused, "http://": refused, "http://a/" + strings.Repeat("a", maxURLLength): refused,
	} {
		target, err := Rule{}.Parse(text)
		if err != nil {
			target.Route = refused
		}
		if target.Route != want {
			t.Errorf("%.80s: got %q, %v", text, target.Route, err)
		}
	}
}

func TestTheMachinesOwnPublicAddressMustBeListed(t *testing.T) {
	own := []net.Addr{&net.IPNet{IP: net.ParseIP("8.8.8.8"), Mask: net.CIDRMask(24, 32)}}
	var listed Rule
	if err := listed.UnmarshalText([]byte("8.8.8.8")); err != nil {
		t.Fatal(err)
	}
	if (Rule{}).On(own).Check("host", netip.MustParseAddr("8.8.8.8")) == nil {
		t.Error("its own address is allowed")
	}
	if err := errors.Join(Rule{}.On(own).Check("host", netip.MustParseAddr("8.8.8.9")), listed.On(own).Check("host", netip.MustParseAddr("8.8.8.8"))); err != nil {
		t.Errorf("a neighbour, or its own once listed: %v", err)
	}
}
