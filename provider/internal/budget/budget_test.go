package budget

import (
	"testing"

	"pgregory.net/rapid"
)

func fill(b *Budget, a *Account, piece int) {
	for claim := b.Claim(a); claim.Grow(piece); {
	}
}

func TestFloodedAccountsLeaveRoomForOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size, piece = 256 << 20, 128 << 10
		b := New(size)
		flooded := make([]*Claim, rapid.IntRange(1, 100).Draw(t, "functions"))
		for i := range flooded {
			flooded[i] = b.Claim(new(Account))
		}
		for grew := true; grew; {
			grew = false
			for _, claim := range flooded {
				grew = claim.Grow(piece) || grew
			}
		}
		if b.Used() < size/2 {
			t.Fatalf("calls got only %d", b.Used())
		}
		fill(b, &Account{Kind: Waiting}, piece)
		if !b.Claim(&Account{Kind: Management}).Grow(size / 16) {
			t.Fatal("management is locked out")
		}
		if !b.Claim(new(Account)).Grow(piece) || b.Used() > size {
			t.Fatalf("a quiet function is locked out, or %d is too much", b.Used())
		}
	})
}

func TestRefusedMoveChangesNothing(t *testing.T) {
	b, from, to := New(800), new(Account), new(Account)
	claim := b.Claim(from)
	claim.Add(100)
	if claim.Move(to, 381) || claim.In(from) != 100 || b.Used() != 100 {
		t.Fatalf("%d are used", b.Used())
	}
	if !claim.Move(to, 380) || claim.In(from) != 0 || claim.In(to) != 480 {
		t.Fatalf("%d are used", b.Used())
	}
}
