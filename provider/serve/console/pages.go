package console

import (
	"errors"
	"net/url"
	"runtime/debug"
	"strings"

	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const brokenPage = "<main><h1>This page cannot be drawn</h1><p>The provider's log says why.</p></main>"

// page is one kind of page.
type page struct {
	// tab is the part of the menu that it is under.
	tab  string
	load func(c *Console, v visitor, at address) (view, error)
}

// address is what a page's URL says, beyond which page it is.
type address struct {
	name  string
	query url.Values
}

// view is what a template is given.
type view interface{ template() string }

// pageAt takes a path without its first slash.
func pageAt(path string) (p page, name string, found bool) {
	switch first, name, _ := strings.Cut(strings.TrimSuffix(path, "/"), "/"); {
	case first == "functions" && name != "":
		return page{"functions", (*Console).functionPage}, name, true
	case name != "":
	case first == "" || first == "functions":
		return page{"functions", (*Console).functionsPage}, "", true
	case first == "async":
		return page{"async", (*Console).asyncPage}, "", true
	case first == "cluster":
		return page{"cluster", (*Console).clusterPage}, "", true
	}
	return page{}, "", false
}

type menu struct {
	Tab    string
	Caller token.Caller
}

// Views reports whether there are pages to go to.
func (m menu) Views() bool { return m.Caller.CheckRole(token.View) == nil }

// problemView stands for a page that cannot be shown now.
type problemView struct{ Text string }

func (problemView) template() string { return "problem.html" }

func (c *Console) render(p page, v visitor, at address) (drawn string) {
	// A stream runs outside the server's handler, where a panic would end the provider and its calls.
	defer func() {
		if cause := recover(); cause != nil {
			c.config.Logger.Error("drawing a page of the console panicked", "cause", cause, "stack", string(debug.Stack()))
			drawn = brokenPage
		}
	}()
	content, err := p.load(c, v, at)
	if err != nil {
		content = problemView{err.Error()}
	}
	var html strings.Builder
	err = errors.Join(templates.ExecuteTemplate(&html, "menu", menu{p.tab, v.Caller}), templates.ExecuteTemplate(&html, content.template(), content))
	if err != nil {
		c.config.Logger.Error("cannot draw a page of the console", "error", err)
		return brokenPage
	}
	return html.String()
}
