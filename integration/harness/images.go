package harness

import (
	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// PushVersion stores the test function as repositoryAndTag with the version
// built in, and returns the tag's full name. Another version gives the same tag other content.
func PushVersion(t T, registry testimage.Registry, repositoryAndTag, version string) string {
	t.Helper()
	image, err := registry.Push(t.Context(), repositoryAndTag, testimage.Variant{Env: []string{"version=" + version}})
	must.OK(t, err)
	return image.Tag
}
