package api

import (
	"bytes"
	"context"
	"strings"

	"github.com/openfaas/faas-provider/types"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func (a *API) listSecrets(_ context.Context, r *request) error {
	namespace, visible, err := r.listedNamespace()
	if err != nil || !visible {
		return r.replyNone(err)
	}
	names, err := a.config.Control.Secrets(namespace)
	if err != nil {
		return err
	}
	list := make([]spec.ID, len(names))
	for i, name := range names {
		list[i] = spec.ID{Name: name, Namespace: namespace}
	}
	return r.reply(fasthttp.StatusOK, list)
}

func (a *API) createSecret(ctx context.Context, r *request) error {
	return writeSecret(ctx, r, a.config.Control.CreateSecret)
}

func (a *API) updateSecret(ctx context.Context, r *request) error {
	return writeSecret(ctx, r, a.config.Control.UpdateSecret)
}

func (a *API) deleteSecret(ctx context.Context, r *request) error {
	id, _, err := readSecret(r)
	if err != nil {
		return err
	}
	return r.accept(a.config.Control.DeleteSecret(ctx, id))
}

func readSecret(r *request) (spec.ID, types.Secret, error) {
	secret, err := decode[types.Secret](r)
	if err != nil {
		return spec.ID{}, secret, err
	}
	namespace, err := r.namespace(secret.Namespace)
	if err != nil {
		return spec.ID{}, secret, err
	}
	id, err := r.permit(spec.ParseSecretID(secret.Name, namespace))
	return id, secret, err
}

func writeSecret(ctx context.Context, r *request, write func(context.Context, spec.ID, []byte) error) error {
	id, secret, err := readSecret(r)
	if err != nil {
		return err
	}
	value := secret.RawValue
	switch {
	case len(value) == 0 && secret.Value == "":
		return orchestrators.Invalid("secret %s has no value: give value, or rawValue in base64", id)
	case len(value) == 0:
		value = []byte(secret.Value)
	case secret.Value != "" && strings.TrimSpace(secret.Value) != asSentInJSON(value):
		return orchestrators.Invalid("secret %s: value and rawValue differ: give one of them", id)
	}
	return r.accept(write(ctx, id, value))
}

// asSentInJSON is the value that faas-cli sends beside a file's raw bytes:
// trimmed, and with each byte that is not UTF-8 replaced.
func asSentInJSON(raw []byte) string {
	return strings.TrimSpace(string(bytes.Runes(raw)))
}
