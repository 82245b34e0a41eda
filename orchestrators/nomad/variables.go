package nomad

import (
	"context"
	"encoding/base64"
	"errors"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// dataItem is the one item of a record or a secret. Items are text, so it is in base64.
const dataItem = "data"

func dataVariable(path string, data []byte) *api.Variable {
	return &api.Variable{Path: path, Items: api.VariableItems{dataItem: base64.StdEncoding.EncodeToString(data)}}
}

func readVariable(ctx context.Context, client *api.Client, path string) (*api.Variable, error) {
	variable, err := get[*api.Variable](ctx, client, "/v1/var/"+path, nil)
	if answerContains(err, api.ErrVariablePathNotFound.Error()) {
		return nil, orchestrators.Errorf(orchestrators.ErrNotFound, "there is no variable %s", path)
	}
	return variable, classify("read variable "+path, err)
}

func (d *Driver) listVariables(ctx context.Context, prefix string) ([]api.VariableMetadata, error) {
	variables, err := get[[]api.VariableMetadata](ctx, d.reads, "/v1/vars", &api.QueryOptions{Prefix: prefix})
	return variables, classify("list variables under "+prefix, err)
}

// deleteVariable deletes a variable if it is at that index. One that is gone is no error.
func (d *Driver) deleteVariable(ctx context.Context, path string, index uint64) error {
	_, err := d.writes.Variables().CheckedDelete(path, index, writeOptions(ctx))
	if stale, ok := errors.AsType[api.ErrCASConflict](err); ok && stale.Conflict.ModifyIndex == 0 {
		return nil
	}
	return classify("delete variable "+path, err)
}
