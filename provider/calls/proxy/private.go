package proxy

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// headerCaller gives a function the name of its caller's token.
const headerCaller = "X-Caravan-Caller"

// identify notes whether the call may reach its function if that is private, and in whose name.
func (c *call) identify() {
	if c.local != nil {
		c.callerName = c.local.Caller
		return
	}
	var caller token.Caller
	if identify := c.proxy.config.Identify; identify != nil {
		caller = identify(c.ctx)
	}
	if c.notAdmitted = caller.Check(token.Invoke, c.id.Namespace); c.notAdmitted == nil {
		c.callerName = caller.Name
	}
}

// withheld reports whether a request's header holds a token, or claims a token's name.
// That goes for a public function too, which may be private in its next revision or have been in its last.
func withheld(name, value []byte) bool {
	if string(name) == fasthttp.HeaderAuthorization {
		_, isToken := token.In(value)
		return isToken
	}
	// The watchdog, and many servers, read an underscore as a dash.
	return len(name) == len(headerCaller) && name[0]|0x20 == 'x' &&
		bytes.EqualFold(bytes.ReplaceAll(name, []byte("_"), []byte("-")), []byte(headerCaller))
}
