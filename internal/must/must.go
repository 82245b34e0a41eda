// Package must ends a test at an error that leaves it nothing to check.
package must

// Test is the part of testing.TB that OK needs.
type Test interface {
	Helper()
	Fatalf(format string, args ...any)
}

// OK ends the test if err is not nil.
func OK(t Test, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Value unwraps a result, and panics at its error.
func Value[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
