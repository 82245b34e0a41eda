package credential

import "testing"

// The value is from Python's hashlib.pbkdf2_hmac. A change would lock a new provider out of a running queue.
func TestForQueueNeverChanges(t *testing.T) {
	const want = "5cbf816b6ee32d8d66d2c1daebd13ade672e00c8d89e2b2f67163f441feb5598"
	if got := ForQueue("admin", "secret"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if ForQueue("other", "secret") == want || ForQueue("admin", "other") == want {
		t.Error("another login has the same credential")
	}
}
