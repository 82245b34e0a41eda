package images

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	// maxDocumentBytes bounds a manifest or a configuration. It is the least that the OCI asks registries to take.
	maxDocumentBytes = 4 << 20

	manifestTypes = string(types.OCIImageIndex + ", " + types.DockerManifestList + ", " + types.OCIManifestSchema1 + ", " + types.DockerManifestSchema2)
)

// repository reads the manifests and blobs of one image name.
type repository struct {
	*session
	path string
}

// digestOf returns the digest of the manifest that a tag or digest names.
func (r repository) digestOf(ctx context.Context, identifier string) (v1.Hash, error) {
	// Docker Hub does not count a HEAD against its limit on pulls.
	path := r.path + "/manifests/" + identifier
	header, _, err := r.ask(ctx, r.trusted, http.MethodHead, path)
	if status := statusOf(err); err != nil && status != http.StatusMethodNotAllowed && status != http.StatusNotImplemented {
		return v1.Hash{}, err
	}
	for _, text := range []string{identifier, header.Get("Docker-Content-Digest")} {
		if digest, err := v1.NewHash(text); err == nil {
			return digest, nil
		}
	}
	_, body, err := r.ask(ctx, r.trusted, http.MethodGet, path)
	if err != nil {
		return v1.Hash{}, err
	}
	// A proxy's login page is a 200 too.
	var m manifest
	if json.Unmarshal(body, &m) != nil || m.SchemaVersion != 2 {
		return v1.Hash{}, fmt.Errorf("%s did not answer with a manifest", r.base.Host)
	}
	digest, _, err := v1.SHA256(bytes.NewReader(body))
	return digest, err
}

// manifest is an index, which has Manifests, or an image, which has Config.
type manifest struct {
	SchemaVersion int
	Manifests     []v1.Descriptor
	Config        v1.Descriptor
}

// fetch decodes the one of the repository's "manifests" or "blobs" that has the digest.
func fetch[T any](ctx context.Context, r repository, kind string, digest v1.Hash) (document T, err error) {
	hasher, err := v1.Hasher(digest.Algorithm)
	if err != nil {
		return document, err
	}
	_, body, err := r.ask(ctx, r.open, http.MethodGet, r.path+"/"+kind+"/"+digest.String())
	if err != nil {
		return document, err
	}
	hasher.Write(body)
	if fmt.Sprintf("%x", hasher.Sum(nil)) != digest.Hex {
		return document, fmt.Errorf("what was sent for %.19s has another digest", digest)
	}
	err = json.Unmarshal(body, &document)
	return document, err
}
