package api

import "github.com/faas-caravan/faas-caravan/provider/model/report"

// AsyncCalls, in place of a function's name, reads the queue. It travels that way, and
// AsyncChange in a PUT, since the gateway forwards no route that it does not know.
//
//	GET /system/function/_async[?function=NAME][&namespace=NS][&state=STATE][&limit=N]  gives an AsyncList
//	GET /system/function/_async?id=CALL-ID[&content=1]                                  gives a report.Call
//
// A list without function or namespace covers every namespace. Without a state it holds the calls that are
// unfinished or failed. The limit is 100 unless given, at most 1000; 0 asks only for the queue's state.
const AsyncCalls = "_async"

// AsyncList is the state of the queue, and calls in it. It is given with 200 also when the queue has a problem.
type AsyncList struct {
	Queue report.Queue  `json:"queue"`
	Calls []report.Call `json:"calls"`
	// More says that the limit left calls out.
	More bool `json:"more,omitempty"`
}

// AsyncChange names one call by its ID, in one of its fields. It is the only field, "async",
// of a PUT to /system/functions. The answer is 202, 404 for an unknown call, or 409 for one in the wrong state.
type AsyncChange struct {
	// Retry queues a failed call again, with all its attempts. If only its callback failed, only that is sent.
	Retry string `json:"retry,omitempty"`
	// Cancel ends a call that is unfinished, or discards one that has failed.
	Cancel string `json:"cancel,omitempty"`
}
