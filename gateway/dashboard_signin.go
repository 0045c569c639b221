package gateway

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/pinch/internal/gatewayapi"
)

const (
	codeTime    = 2 * time.Minute
	pageKeyTime = 7 * 24 * time.Hour
	// maxCredentials bounds the codes, and the keys. The oldest gives way.
	maxCredentials = 64
)

// signIns lets a browser in without its holding the token. A link carries a code
// that works once, for which the page gets a key to /pinch/v1/. Both end with the
// gateway, so whoever has the port next learns nothing of use.
type signIns struct {
	mu          sync.Mutex
	codes, keys credentials
}

// A credential is a code or a page's key.
type credential struct {
	digest [sha256.Size]byte
	// valid ends when the credential expires or is revoked, or the token changes.
	valid  context.Context
	revoke context.CancelFunc
	expiry *time.Timer

	// tradedFor is the key that a code has bought.
	tradedFor string
	// redirectFile is the path of the file that holds a code, if there is one.
	redirectFile string
}

type credentials []*credential

func (list *credentials) issue(under *access, life time.Duration) (secret string, issued *credential) {
	*list = slices.DeleteFunc(*list, func(held *credential) bool { return held.valid.Err() != nil })
	if len(*list) == maxCredentials {
		(*list)[0].revoke()
		*list = slices.Delete(*list, 0, 1)
	}
	secret = rand.Text()
	issued = &credential{digest: sha256.Sum256([]byte(secret))}
	issued.valid, issued.revoke = context.WithCancel(under.tokenValid)
	issued.expiry = time.AfterFunc(life, issued.revoke)
	context.AfterFunc(issued.valid, func() { issued.expiry.Stop() })
	*list = append(*list, issued)
	return secret, issued
}

// find returns nil unless the secret is that of a valid credential.
func (list *credentials) find(secret string) *credential {
	digest := sha256.Sum256([]byte(secret))
	for _, held := range *list {
		if held.digest == digest && held.valid.Err() == nil {
			return held
		}
	}
	return nil
}

func (list *credentials) revoke(secret string) {
	if held := list.find(secret); held != nil {
		held.revoke()
	}
}

func pageKey(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// keyFor returns the page's key that admits a request, or nil.
func (i *signIns) keyFor(r *http.Request) *credential {
	// A key that could get a code would never end.
	if !strings.HasPrefix(r.URL.Path, "/pinch/v1/") || r.URL.Path == "/pinch/v1/signin/code" {
		return nil
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.keys.find(pageKey(r))
}

// trade returns a key for a code, or "". The browser may hold a key already.
func (i *signIns) trade(now *access, secret, heldKey string) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	code := i.codes.find(secret)
	switch {
	case code == nil:
		return ""
	case code.tradedFor == "":
		removeRedirectFile(code.redirectFile)
		code.tradedFor = i.renewOrIssue(now, heldKey)
		return code.tradedFor
	case code.tradedFor == heldKey:
		return heldKey
	}
	// The code came from two browsers, so someone else has seen it. Neither stays in.
	i.keys.revoke(code.tradedFor)
	code.revoke()
	return ""
}

// renewOrIssue keeps a browser to one key, so that signing out ends the streams of all its tabs.
func (i *signIns) renewOrIssue(now *access, heldKey string) string {
	if held := i.keys.find(heldKey); held != nil && held.expiry.Reset(pageKeyTime) {
		return heldKey
	}
	key, _ := i.keys.issue(now, pageKeyTime)
	return key
}

func (i *signIns) newCode(now *access) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	secret, _ := i.codes.issue(now, codeTime)
	return secret
}

// newRedirectFile returns the path of a file that leads a browser to the page
// with a new code. The file goes when the code is used or ends.
func (i *signIns) newRedirectFile(now *access, dir, gatewayURL string) (path string, err error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	secret, code := i.codes.issue(now, codeTime)
	path, err = writeRedirectFile(dir, gatewayapi.PageLink(gatewayURL, secret))
	if err != nil {
		code.revoke()
		return "", err
	}
	code.redirectFile = path
	context.AfterFunc(code.valid, func() { removeRedirectFile(code.redirectFile) })
	return path, nil
}

// removeRedirectFiles does not wait for the codes to end, since the process may exit first.
func (i *signIns) removeRedirectFiles() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, code := range i.codes {
		removeRedirectFile(code.redirectFile)
	}
}

func (i *signIns) revokeKey(key string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys.revoke(key)
}

// signInCode gives a code, or with ?as=file the path of a file that holds one.
func (s *Server) signInCode(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("as") != "file" {
		writeAPIJSON(w, http.StatusOK, gatewayapi.SignIn{Code: s.signIns.newCode(s.access.Load())})
		return
	}
	path, err := s.signIns.newRedirectFile(s.access.Load(), redirectDir(s.engine.Config()), s.url)
	if err != nil {
		writeError(w, r, http.StatusInternalServerError, "cannot write a file for the browser: "+err.Error())
		return
	}
	writeAPIJSON(w, http.StatusOK, gatewayapi.SignIn{File: path})
}

// signIn gives a key for a code, or for the token.
func (s *Server) signIn(w http.ResponseWriter, r *http.Request) {
	var request gatewayapi.SignIn
	// Anyone may call this, so it reads little.
	if json.UnmarshalRead(http.MaxBytesReader(w, r.Body, 1024), &request) != nil {
		writeError(w, r, http.StatusBadRequest, `the body must be {"code": "..."}, or {} with the token in a header`)
		return
	}
	now := s.access.Load()
	if request.Code == "" {
		if s.tokenValidity(now, r.Header) == nil {
			writeError(w, r, http.StatusUnauthorized, "That is not this gateway's token.")
			return
		}
		request.Code = s.signIns.newCode(now)
	}
	key := s.signIns.trade(now, request.Code, pageKey(r))
	if key == "" {
		writeError(w, r, http.StatusUnauthorized, "A link works once, for two minutes. Run `pinch dashboard` for a new one.")
		return
	}
	writeAPIJSON(w, http.StatusOK, map[string]string{"key": key})
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) {
	s.signIns.revokeKey(pageKey(r))
	writeAPIJSON(w, http.StatusOK, struct{}{})
}
