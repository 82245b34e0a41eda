package console

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/binary"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// A session is the visitor's credential and an expiry, sealed with a key that all providers have. No provider
// stores it, and only the console's port takes it.
//
// It is never a cookie, which a browser would send to every port of the host, and so to functions. The script
// keeps it in the storage of the console's origin, of which the port is a part, and sends it in sessionHeader.
const (
	sessionHeader = "X-Caravan-Session"
	sessionLife   = 12 * time.Hour
	// maxLoginForm is so small that the server has read it before the handler starts.
	maxLoginForm = 4 << 10
)

var (
	errLoggedOut  = refusal{fasthttp.StatusUnauthorized, "your login has ended: log in again"}
	errWrongLogin = refusal{fasthttp.StatusUnauthorized, "that is neither the password nor a token"}
)

// visitor is someone who has logged in.
type visitor struct {
	token.Caller
	api api.Client
	// lasts turns false once the session has expired, or its token no longer counts.
	lasts func() bool
}

// fromOwnPage relies on a browser's rule: another origin's page may send a header of its own
// only with the server's consent, which the console never gives.
func (r *request) fromOwnPage() bool {
	site := string(r.Request.Header.Peek("Sec-Fetch-Site"))
	return len(r.Request.Header.Peek(sessionHeader)) > 0 && (site == "" || site == "same-origin")
}

func (c *Console) logIn(r *request) error {
	form, err := r.form(maxLoginForm)
	if err != nil {
		return err
	}
	secret := strings.TrimSpace(form.Get("secret"))
	caller := c.check(r, secret)
	switch caller.Refused {
	case nil:
	case token.WrongLogin:
		return errWrongLogin
	default:
		return caller.Refused
	}
	c.config.Logger.Info("console login", "author", caller.Name, "from", r.RemoteIP().String())
	r.replyText(seal(c.sessionCipher(), secret, time.Now().Add(sessionLife)))
	return nil
}

// identify checks the credential anew, so a session outlasts neither its token nor a change of the password.
func (c *Console) identify(r *request) (visitor, error) {
	secret, expires, ok := unseal(c.sessionCipher(), string(r.Request.Header.Peek(sessionHeader)))
	if !ok {
		return visitor{}, errLoggedOut
	}
	caller := c.check(r, secret)
	if caller.Refused == token.WrongLogin {
		return visitor{}, errLoggedOut
	} else if caller.Refused != nil {
		return visitor{}, caller.Refused
	}
	counts := c.config.Guard.Lasting(r.RequestCtx, caller)
	lasts := func() bool { return time.Now().Before(expires) && counts() }
	return visitor{Caller: caller, api: c.config.API.Client(caller, r.RemoteAddr()), lasts: lasts}, nil
}

// check gives the guard a password or a token as faas-cli would send it.
func (c *Console) check(r *request, secret string) token.Caller {
	r.Request.Header.Set(fasthttp.HeaderAuthorization, "Basic "+base64.StdEncoding.EncodeToString([]byte(c.config.User+":"+secret)))
	return c.config.Guard.Login(r.RequestCtx)
}

func (c *Console) sessionCipher() cipher.AEAD {
	return newCipher(c.config.Peers.Key("console sessions"))
}

func newCipher(key [32]byte) cipher.AEAD {
	// Both fail only for a key of another length.
	block, _ := aes.NewCipher(key[:])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func seal(aead cipher.AEAD, secret string, expires time.Time) string {
	plain := append(binary.BigEndian.AppendUint64(nil, uint64(expires.Unix())), secret...)
	return base64.RawURLEncoding.EncodeToString(aead.Seal(nil, nil, plain, nil))
}

func unseal(aead cipher.AEAD, session string) (secret string, expires time.Time, ok bool) {
	sealed, err := base64.RawURLEncoding.DecodeString(session)
	if err != nil {
		return "", expires, false
	}
	plain, err := aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return "", expires, false
	}
	expires = time.Unix(int64(binary.BigEndian.Uint64(plain)), 0)
	return string(plain[8:]), expires, time.Now().Before(expires)
}
