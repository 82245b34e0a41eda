// Package simulation runs whole providers against the fake cluster, on an
// in-memory network and a fake clock. It holds only tests.
//
// A history is a list of steps: what users, callers and faults do. A world plays
// one, speaking to its providers over HTTP and hearing from the fake what they
// did to the cluster. The invariants judge that as it happens, and at the end.
//
// To add an action, write its step in steps_test.go and list it in
// random_test.go. To add an invariant, write it in invariants_test.go and call
// it from the event that it judges.
package simulation
