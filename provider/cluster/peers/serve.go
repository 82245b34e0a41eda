package peers

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Prefix begins the paths that Handler answers.
const Prefix = "/peer/"

// Providers of different releases ask each other these.
const (
	loadPath      = Prefix + "load"
	undrainedPath = Prefix + "busy"
)

// Local is what this provider tells the others.
type Local interface {
	Loads() Loads
	// Undrained first catches up with that version of the function's record.
	Undrained(ctx context.Context, owner orchestrators.Owner, version orchestrators.Version) ([]orchestrators.WorkloadID, error)
}

// credential opens only that member, so whoever takes over its address learns nothing of use.
func credential(key, memberID string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(memberID))
	return "Bearer " + hex.EncodeToString(mac.Sum(nil))
}

// Handler answers the other providers from local.
func (p *Peers) Handler(local Local) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc(loadPath, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(local.Loads()) })
	routes.HandleFunc(undrainedPath, func(w http.ResponseWriter, r *http.Request) {
		version, err := strconv.ParseUint(r.FormValue("version"), 10, 64)
		if err != nil {
			http.Error(w, "version must be a number", http.StatusBadRequest)
			return
		}
		undrained, err := local.Undrained(r.Context(), orchestrators.Owner(r.FormValue("owner")), orchestrators.Version(version))
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(undrained)
	})
	return p.Guard(routes)
}

// Guard lets only this installation's providers through.
func (p *Peers) Guard(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := p.members().Key
		if key == "" || !hmac.Equal([]byte(r.Header.Get("Authorization")), []byte(credential(key, p.config.ID))) {
			http.Error(w, "only this installation's providers may ask", http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	})
}
