package gateway

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/pinch/internal/gatewayapi"
)

const (
	codeTime    = 2 * time.Minute
	pageKeyTime = 7 * 24 * time.Hour
	// maxPasses bounds the codes, and the keys. The oldest gives way.
	maxPasses = 64
)

// signIns lets a browser in without its holding the token. A link carries a code
// that works once, for which the page gets a key to /pinch/v1/. Both end with the
// gateway, so whoever has the port next learns nothing of use.
type signIns struct {
	mu          sync.Mutex
	codes, keys passes
}

type pass struct {
	digest  [sha256.Size]byte
	expires time.Time
	// under holds the tokens at the time. A change of token ends the pass.
	under *access
	// key is what a code was traded for.
	key string
}

type passes []*pass

func (p *passes) issue(under *access, life time.Duration) string {
	secret := rand.Text()
	*p = append((*p)[max(0, len(*p)+1-maxPasses):], &pass{digest: sha256.Sum256([]byte(secret)), expires: time.Now().Add(life), under: under})
	return secret
}

func (p *passes) find(now *access, secret string) *pass {
	digest := sha256.Sum256([]byte(secret))
	for _, held := range *p {
		if held.digest == digest && time.Now().Before(held.expires) && slices.Equal(held.under.tokens, now.tokens) {
			return held
		}
	}
	return nil
}

func (p *passes) revoke(secret string) {
	digest := sha256.Sum256([]byte(secret))
	*p = slices.DeleteFunc(*p, func(held *pass) bool { return held.digest == digest })
}

func pageKey(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func (i *signIns) admits(now *access, r *http.Request) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	// A key that could get a code would never end.
	return strings.HasPrefix(r.URL.Path, "/pinch/v1/") && r.URL.Path != "/pinch/v1/signin/code" && i.keys.find(now, pageKey(r)) != nil
}

// trade returns a key for a code, or "". A code that comes twice, from another
// browser than has its key, was seen by someone else: then neither stays in.
func (i *signIns) trade(now *access, code, heldKey string) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch found := i.codes.find(now, code); {
	case found == nil:
	case found.key == "":
		found.key = i.keys.issue(now, pageKeyTime)
		return found.key
	case found.key == heldKey:
		return heldKey
	default:
		i.keys.revoke(found.key)
		i.codes.revoke(code)
	}
	return ""
}

func (i *signIns) newCode(now *access) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.codes.issue(now, codeTime)
}

func (s *Server) signInCode(w http.ResponseWriter, _ *http.Request) {
	writeAPIJSON(w, http.StatusOK, gatewayapi.SignIn{Code: s.signIns.newCode(s.access.Load())})
}

// signIn gives a key for a code, or for the token.
func (s *Server) signIn(w http.ResponseWriter, r *http.Request) {
	var request gatewayapi.SignIn
	// Anyone may call this, so it reads little.
	if json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 1024), &request) != nil {
		writeError(w, r, http.StatusBadRequest, `the body must be {"code": "..."}, or {} with the token in a header`)
		return
	}
	now, why := s.access.Load(), "A link works once, for two minutes. Run `pinch dashboard` for a new one."
	if request.Code == "" {
		if why = "That is not this gateway's token."; now.admitsToken(r.Header) {
			request.Code = s.signIns.newCode(now)
		}
	}
	key := s.signIns.trade(now, request.Code, pageKey(r))
	if key == "" {
		writeError(w, r, http.StatusUnauthorized, why)
		return
	}
	writeAPIJSON(w, http.StatusOK, map[string]string{"key": key})
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) {
	s.signIns.mu.Lock()
	s.signIns.keys.revoke(pageKey(r))
	s.signIns.mu.Unlock()
	writeAPIJSON(w, http.StatusOK, struct{}{})
}
