package console

import (
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestASessionOpensOnlyUnchangedAndWithItsKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		aead, secret, expires := newCipher([32]byte{1}), rapid.String().Draw(t, "secret"), time.Unix(rapid.Int64Range(1<<35, 1<<40).Draw(t, "expires"), 0)
		session := seal(aead, secret, expires)
		if got, until, ok := unseal(aead, session); !ok || got != secret || !until.Equal(expires) {
			t.Fatalf("it opened as %q, %v, %v", got, until, ok)
		}
		_, _, shortened := unseal(aead, session[:rapid.IntRange(0, len(session)-1).Draw(t, "length")])
		if _, _, otherKey := unseal(newCipher([32]byte{2}), session); shortened || otherKey {
			t.Fatalf("it opened shortened: %v; with another key: %v", shortened, otherKey)
		}
	})
}

func TestASessionEnds(t *testing.T) {
	aead := newCipher([32]byte{1})
	if _, _, ok := unseal(aead, seal(aead, "secret", time.Now().Add(-time.Second))); ok {
		t.Error("it opened after its time")
	}
}

func TestNothingTypedAddsALineToTheCall(t *testing.T) {
	typed := rapid.StringOfN(rapid.RuneFrom([]rune("a: /?#\r\n\t\x00é")), 0, 20, -1)
	rapid.Check(t, func(t *rapid.T) {
		if path := escapePath(typed.Draw(t, "path")); path[0] != '/' || strings.ContainsAny(path, " #\r\n\t\x00é") {
			t.Fatalf("the path is %q", path)
		}
		lines, _ := headerLines(typed.Draw(t, "headers"))
		for line := range strings.Lines(lines) {
			if strings.Index(line, ": ") < 1 || strings.ContainsAny(strings.TrimSuffix(line, "\r\n"), "\r\n\x00") {
				t.Fatalf("the headers are %q", lines)
			}
		}
	})
}

func TestALineHasGapsWhereThereIsNoValue(t *testing.T) {
	path, area := draw([]float64{1, 2, math.NaN(), 0}, 2)
	if path != "M 0,50 200,0h0M 600,100h0" || area != "M0,100 0,50 200,0V100zM600,100 600,100V100z" {
		t.Errorf("got %s and %s", path, area)
	}
}

func TestFiguresAreShort(t *testing.T) {
	got := strings.Join([]string{rate(0), rate(.1), rate(99.99), rate(12345.6), seconds(.00042), seconds(.3125), seconds(61), cores(1500), percent(1, 3)}, " | ")
	if got != "0/s | 0.1/s | 100/s | 12,346/s | 0.42 ms | 313 ms | 61 s | 1.5 cores | 33.3%" {
		t.Error(got)
	}
}
