package orchestrators

import "testing"

func TestFits(t *testing.T) {
	room := EmptyRoom(Amount{Memory: 10, CPU: 10}, Amount{Memory: 4}, false)
	room.Reserve("own", Amount{Memory: 3, CPU: 20}, true)
	if !room.Fits() {
		t.Errorf("a replica that needs no CPU does not fit %+v", room)
	}
	room.Reserve("foreign", Amount{Memory: 6}, false)
	if room.Fits() || room.Fits("foreign") || !room.Fits("own") {
		t.Errorf("only the leaving of our own replica should make room in %+v", room)
	}
	if room.Closed = true; room.Fits("own") || !room.FitsWhenEmpty() {
		t.Errorf("a closed node should fit only when up and empty: %+v", room)
	}
	if room.Need.CPU = 11; room.FitsWhenEmpty() {
		t.Errorf("more CPU than the node has fits %+v", room)
	}
}
