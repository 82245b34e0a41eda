package api

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const (
	maxBodyBytes = 1 << 20
	// chunked is the length that fasthttp gives a chunked body.
	chunked = -1
)

// request is one management request and its reply.
type request struct {
	*fasthttp.RequestCtx
	route  route
	caller token.Caller
	// name is the last part of the path, on the routes that have one.
	name string
	// subject names what the request is about, for the log.
	subject  string
	body     []byte
	bodyRead bool
}

func (r *request) readBody() error {
	tooLarge := refusal{fasthttp.StatusRequestEntityTooLarge, "the request's body is larger than the limit, 1 MiB"}
	if r.Request.Header.ContentLength() > maxBodyBytes {
		return tooLarge
	}
	if stream := r.RequestBodyStream(); stream != nil {
		var err error
		if r.body, err = io.ReadAll(io.LimitReader(stream, maxBodyBytes+1)); err != nil {
			return orchestrators.Invalid("the request's body did not arrive whole: send it again")
		}
	}
	if len(r.body) > maxBodyBytes {
		return tooLarge
	}
	r.bodyRead = true
	return nil
}

// decode reads the body as one JSON object. No error quotes a value, which may be a secret.
func decode[T any](r *request) (T, error) {
	var value T
	body := bytes.TrimPrefix(r.body, []byte("\ufeff"))
	if !utf8.Valid(body) {
		return value, orchestrators.Invalid("the request's body is not UTF-8: save it as UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, explainJSON(err)
	}
	if end := decoder.InputOffset(); len(bytes.TrimSpace(body[end:])) > 0 {
		return value, orchestrators.Invalid("the request's body goes on after byte %d, where its JSON ends: send one object", end)
	}
	return value, nil
}

func explainJSON(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := strings.TrimPrefix(mismatch.Field, "FunctionDeployment.")
		return orchestrators.Invalid("%s: expected %s", cmp.Or(field, "the request's body"), describeType(mismatch.Type))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return orchestrators.Invalid("the request's body is not valid JSON at byte %d", syntax.Offset)
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return orchestrators.Invalid("rawValue: expected base64; send plain text as value")
	}
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return orchestrators.Invalid("the field %.80s is not known here: check its spelling, or remove it", field)
	}
	return orchestrators.Invalid("the request's body is empty or cut short: send one JSON object")
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text, in quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Int:
		return "a whole number, without quotes"
	case reflect.Slice:
		return "a list, in [ ]"
	default:
		return "an object, in { }"
	}
}

func (r *request) query(parameter string) string {
	return strings.TrimSpace(string(r.QueryArgs().Peek(parameter)))
}

// flag reads a query parameter that is true or false. With no value it is true.
func (r *request) flag(parameter string) (bool, error) {
	text := r.query(parameter)
	if text == "" {
		return r.QueryArgs().Has(parameter), nil
	}
	value, err := spec.ParseBool(text)
	if err != nil {
		return false, orchestrators.Invalid("%s: %w", parameter, err)
	}
	return value, nil
}

// namespace returns the one that the query or the body gives. Clients differ in which they use.
func (r *request) namespace(inBody string) (string, error) {
	return agree("namespace", r.query("namespace"), inBody)
}

// agree returns a value that may be given in the URL, in the body, or in both.
func agree(field, inURL, inBody string) (string, error) {
	inBody = strings.TrimSpace(inBody)
	if inURL != "" && inBody != "" && inURL != inBody {
		return "", orchestrators.Invalid("%s is %.80q in the URL but %.80q in the body: give one value", field, inURL, inBody)
	}
	return cmp.Or(inURL, inBody), nil
}

func (r *request) reply(status int, value any) error {
	r.SetStatusCode(status)
	r.SetContentType("application/json")
	return newEncoder(r).Encode(value)
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

func (r *request) replyText(status int, text string) {
	r.SetStatusCode(status)
	r.SetContentType("text/plain; charset=utf-8")
	r.Response.Header.Set(fasthttp.HeaderXContentTypeOptions, "nosniff")
	r.SetBodyString(text + "\n")
}

// accept answers a write that has no result. 202 is the one code that every
// client takes on every route: faas-cli refuses 201 on some and 204 on all.
func (r *request) accept(err error) error {
	if err == nil {
		r.SetStatusCode(fasthttp.StatusAccepted)
	}
	return err
}
