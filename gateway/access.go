package gateway

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"example.com/pinch/config"
)

// access is who may call, under one config.
type access struct {
	noAuth bool
	// tokens are digests, so that comparing does not tell even their length.
	tokens         [][sha256.Size]byte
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
	token, err := Token(context.Background(), cfg)
	a.tokens = [][sha256.Size]byte{sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.key))}
	return a, err
}

func (s *Server) withToken(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if access := s.access.Load(); !access.admitsToken(r.Header) && !s.signIns.admits(access, r) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="pinch"`)
			writeError(w, r, http.StatusUnauthorized, "the token is missing or wrong; send what `pinch gateway token` prints as the API key")
			return
		}
		next.ServeHTTP(w, r)
	}
}

// admitsToken takes either header, as a client may fill the other with a key of its own.
func (a *access) admitsToken(header http.Header) bool {
	given := []string{header.Get("X-Api-Key")}
	if scheme, token, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = append(given, strings.TrimSpace(token))
	}
	matches := 0
	for _, token := range given {
		digest := sha256.Sum256([]byte(token))
		for _, wanted := range a.tokens {
			matches += subtle.ConstantTimeCompare(digest[:], wanted[:])
		}
	}
	return a.noAuth || matches > 0
}

// admitsSite keeps out web pages other than the gateway's own and those that the
// config lists. If it returns false, it has answered.
func (a *access) admitsSite(w http.ResponseWriter, r *http.Request) bool {
	if !a.admitsHost(r.Host) {
		writeError(w, r, http.StatusForbidden, "this Host is not the gateway's; call it as 127.0.0.1, or add the name to gateway.allowedHosts")
		return false
	}
	origin := r.Header.Get("Origin")
	if parsed, err := url.Parse(origin); origin == "" || err == nil && parsed.Host != "" && strings.EqualFold(parsed.Host, r.Host) {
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
