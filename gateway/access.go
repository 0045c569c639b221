package gateway

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/gatewayapi"
)

// errAccessEnded is the cause of a request's end when its token or key ends first.
var errAccessEnded = errors.New("the token was changed or the page was signed out, so the request was ended")

// access is who may call, under one config.
type access struct {
	noAuth bool
	// token is a digest, so that comparing does not tell even its length.
	token [sha256.Size]byte
	// tokenValid ends when a reload changes the token, or turns it on or off.
	tokenValid  context.Context
	revokeToken context.CancelFunc

	hosts, origins []string
	// exposed says that other machines can connect, by any address of ours.
	exposed bool
}

func (s *Server) accessFor(cfg *config.Config) (*access, error) {
	settings := cfg.Gateway
	if settings.Unusable != nil {
		return nil, settings.Unusable
	}
	a := &access{noAuth: settings.NoAuth, hosts: settings.AllowedHosts, origins: settings.AllowedOrigins, exposed: !s.host.IsLoopback()}
	if a.noAuth && a.exposed {
		return nil, cfg.Errorf([]string{"gateway", "auth", "mode"},
			"with no token, anyone who can reach %s could use your logins; remove this key, or bind to loopback", s.host)
	} else if a.noAuth {
		return a, nil
	}
	token, err := gatewayapi.Token(context.Background(), cfg)
	a.token = sha256.Sum256([]byte(token))
	return a, err
}

// setAccess puts new rules in force. A changed token ends all that the old one let in.
func (s *Server) setAccess(next *access) {
	old := s.access.Load()
	if old != nil && old.token == next.token {
		next.tokenValid, next.revokeToken = old.tokenValid, old.revokeToken
		s.access.Store(next)
		return
	}
	next.tokenValid, next.revokeToken = context.WithCancel(context.Background())
	s.access.Store(next)
	if old != nil {
		old.revokeToken()
	}
}

// withToken admits a request that has the token or a page's key, and cancels it when that ends.
func (s *Server) withToken(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		valid := s.tokenValidity(s.access.Load(), r.Header)
		if key := s.signIns.keyFor(r); key != nil {
			valid = key.valid
		}
		if valid == nil {
			w.Header().Set("WWW-Authenticate", `Bearer realm="pinch"`)
			writeError(w, r, http.StatusUnauthorized, "the token is missing or wrong; send what `pinch gateway token` prints as the API key")
			return
		}
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		stop := context.AfterFunc(valid, func() { cancel(errAccessEnded) })
		defer stop()
		admitted := r.WithContext(ctx)
		// The log and the metrics look for the route on the original request.
		defer func() { r.Pattern = admitted.Pattern }()
		next.ServeHTTP(w, admitted)
	}
}

// tokenValidity returns a context that lasts as long as the token in some headers
// does, or nil if they hold none that is valid.
func (s *Server) tokenValidity(now *access, header http.Header) context.Context {
	switch {
	case holdsToken(header, sha256.Sum256([]byte(s.localKey))):
		return context.Background()
	case now.noAuth || holdsToken(header, now.token):
		return now.tokenValid
	}
	return nil
}

// holdsToken takes either header, as a client may fill the other with a key of its own.
func holdsToken(header http.Header, wanted [sha256.Size]byte) bool {
	given := []string{header.Get("X-Api-Key")}
	if scheme, token, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = append(given, strings.TrimSpace(token))
	}
	return slices.ContainsFunc(given, func(token string) bool {
		digest := sha256.Sum256([]byte(token))
		return subtle.ConstantTimeCompare(digest[:], wanted[:]) == 1
	})
}

// admitsSite keeps out web pages other than the gateway's own and those that the
// config lists. If it returns false, it has answered.
func (a *access) admitsSite(w http.ResponseWriter, r *http.Request) bool {
	if !a.admitsHost(r.Host) {
		writeError(w, r, http.StatusForbidden, "this Host is not the gateway's; call it as 127.0.0.1, or add the name to gateway.allowedHosts")
		return false
	}
	origin := r.Header.Get("Origin")
	if origin == "" || isOriginOf(origin, r.Host) {
		return true
	}
	listed := func(allowed string) bool {
		// Without a token, the origin is all that keeps a stranger's page out.
		return strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin) || allowed == "*" && !a.noAuth
	}
	if !slices.ContainsFunc(a.origins, listed) {
		writeError(w, r, http.StatusForbidden, "pages of this Origin may not call the gateway; add it to gateway.allowedOrigins")
		return false
	}
	header := w.Header()
	header.Add("Vary", "Origin")
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "*")
	if r.Method != http.MethodOptions {
		return true
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST")
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return false
}

func isOriginOf(origin, host string) bool {
	parsed, err := url.Parse(origin)
	return err == nil && parsed.Host != "" && strings.EqualFold(parsed.Host, host)
}

// admitsHost refuses a name that a stranger's DNS may have pointed at us. Only a
// client that is no browser sends no Host.
func (a *access) admitsHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if address, err := netip.ParseAddr(name); err == nil && (address.IsLoopback() || a.exposed) {
		return true
	}
	return host == "" || strings.EqualFold(name, "localhost") || slices.ContainsFunc(a.hosts, func(allowed string) bool {
		return strings.EqualFold(allowed, name) || strings.EqualFold(allowed, host)
	})
}
