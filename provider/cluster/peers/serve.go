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
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
)

// Prefix begins the paths that ServeHTTP answers.
const Prefix = "/peer/"

const (
	loadPath = Prefix + "load"
	busyPath = Prefix + "busy"
)

// Loads is a provider's load on each function that it has had a call for.
type Loads map[orchestrators.Owner]scaling.Load

type answer interface {
	Loads | []orchestrators.WorkloadID
}

// Local is what this provider tells the others.
type Local interface {
	Loads() Loads
	// Busy first catches up with that version of the function's record.
	Busy(ctx context.Context, owner orchestrators.Owner, version orchestrators.Version) ([]orchestrators.WorkloadID, error)
}

// credential opens only that member, so whoever takes over its address learns nothing of use.
func credential(key, memberID string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(memberID))
	return "Bearer " + hex.EncodeToString(mac.Sum(nil))
}

// ServeHTTP answers the other providers.
func (p *Peers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key, _ := p.others()
	if key == "" || !hmac.Equal([]byte(r.Header.Get("Authorization")), []byte(credential(key, p.id))) {
		http.Error(w, "only this installation's providers may ask", http.StatusUnauthorized)
		return
	}
	switch r.URL.Path {
	case loadPath:
		_ = json.NewEncoder(w).Encode(p.config.Local.Loads())
	case busyPath:
		version, err := strconv.ParseUint(r.FormValue("version"), 10, 64)
		if err != nil {
			http.Error(w, "version must be a number", http.StatusBadRequest)
			return
		}
		busy, err := p.config.Local.Busy(r.Context(), orchestrators.Owner(r.FormValue("owner")), orchestrators.Version(version))
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(busy)
	default:
		http.NotFound(w, r)
	}
}
