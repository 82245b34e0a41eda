//go:build integration

package integration

import (
	"net/http"
	"slices"
	"testing"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestNamespacesKeepFunctionsAndSecretsApart(t *testing.T) {
	t.Parallel()
	ctx, client := t.Context(), cluster.Gateway
	namespace := types.FunctionNamespace{Name: harness.UniqueName(t), Labels: map[string]string{"team": "a"}}
	path := "/system/namespace/" + namespace.Name
	_, err := client.SDK.CreateNamespace(ctx, namespace)
	must.OK(t, err)
	client.DoJSON(t, http.MethodPost, "/system/namespace/", namespace).Want(t, http.StatusConflict)
	namespace.Labels["team"] = "b"
	_, err = client.SDK.UpdateNamespace(ctx, namespace)
	must.OK(t, err)
	read, err := client.SDK.GetNamespace(ctx, namespace.Name)
	must.OK(t, err)
	if all := harness.Decode[[]string](t, client.Get(t, "/system/namespaces")); read.Labels["team"] != "b" || !slices.Contains(all, namespace.Name) {
		t.Errorf("it reads %+v, and the list is %q", read, all)
	}

	secret := client.NewSecret(t, "default")
	ours := client.Deploy(t, harness.Secrets(secret), harness.Abrupt)
	theirs := client.NewFunction(t, harness.Name(ours.Name), harness.Namespace(namespace.Name), harness.Secrets(secret), harness.Abrupt)
	client.DoJSON(t, http.MethodPost, "/system/functions", theirs.Spec).Want(t, http.StatusBadRequest, secret)
	_, err = client.SDK.CreateSecret(ctx, types.Secret{Name: secret, Namespace: namespace.Name, Value: "other"})
	must.OK(t, err)
	theirs.Create(t)
	ours.WantSecret(t, secret, "default")
	theirs.WantSecret(t, secret, "other")

	client.Do(t, http.MethodDelete, path, "").Want(t, http.StatusConflict, theirs.Name, secret)
	theirs.Delete(t)
	must.OK(t, client.SDK.DeleteSecret(ctx, secret, namespace.Name))
	must.OK(t, client.SDK.DeleteNamespace(ctx, namespace.Name))
	client.Get(t, path).Want(t, http.StatusNotFound)
	ours.WantSecret(t, secret, "default")
}
