package gateway

import (
	"embed"
	"net/http"
	"slices"
	"strconv"
	"time"

	"example.com/pinch"
	"example.com/pinch/plugin"
)

//go:embed web/*.html web/*.css web/*.js web/*.svg
var pageFiles embed.FS

// pagePolicy lets the page load only its own files. With no trusted types, no
// string can become markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// routeDashboard adds the web page, whose files hold nothing private, and what it reads.
func (s *Server) routeDashboard() {
	s.open.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { servePageFile(w, r, "index.html") })
	s.open.HandleFunc("GET /web/{name}", func(w http.ResponseWriter, r *http.Request) { servePageFile(w, r, r.PathValue("name")) })
	s.open.HandleFunc("POST /pinch/v1/signin", s.signIn)
	s.guarded.Handle("/pinch/v1/signin/code", only(http.MethodPost, s.signInCode))
	s.guarded.Handle("/pinch/v1/signout", only(http.MethodPost, s.signOut))
	s.guarded.Handle("/pinch/v1/models", serveJSON(s.catalog))
	s.guarded.Handle("/pinch/v1/sessions", serveJSON(s.sessions))
	s.guarded.Handle("/pinch/v1/transcript", serveJSON(s.transcript))
	s.guarded.Handle("/pinch/v1/usage", serveJSON(s.usage))
}

func servePageFile(w http.ResponseWriter, r *http.Request, name string) {
	header := w.Header()
	header.Set("Content-Security-Policy", pagePolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, pageFiles, "web/"+name)
}

// serveJSON answers a GET with what read returns.
func serveJSON(read func(*http.Request) (any, error)) http.HandlerFunc {
	return only(http.MethodGet, func(w http.ResponseWriter, r *http.Request) {
		value, err := read(r)
		if err != nil {
			writeRefusal(w, r, refusalOf(err))
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		writeAPIJSON(w, http.StatusOK, value)
	})
}

func queryNumber(r *http.Request, name string, byDefault, most int) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return byDefault, nil
	}
	if n, err := strconv.Atoi(text); err == nil && n >= 1 && n <= most {
		return n, nil
	}
	return 0, &pinch.RequestError{Problem: name + " must be a number from 1 to " + strconv.Itoa(most)}
}

// queryLimit stops where a browser would. `pinch sessions` has no limit.
func queryLimit(r *http.Request) (int, error) { return queryNumber(r, "limit", 100, 25600) }

func (s *Server) catalog(r *http.Request) (any, error) {
	var agents []string
	for _, agent := range s.engine.Config().Agents {
		agents = append(agents, agent.ID)
	}
	models, err := s.engine.Models(r.Context(), r.URL.Query().Get("agent"))
	return map[string]any{"agents": agents, "models": models}, err
}

func (s *Server) sessions(r *http.Request) (any, error) {
	limit, err := queryLimit(r)
	if err != nil {
		return nil, err
	}
	return s.engine.Sessions(pinch.SessionFilter{Ended: true, Limit: limit})
}

func (s *Server) transcript(r *http.Request) (any, error) {
	limit, err := queryLimit(r)
	if err != nil {
		return nil, err
	}
	transcript, err := s.engine.Transcript(r.URL.Query().Get("agent"), r.URL.Query().Get("session"), limit)
	if err != nil {
		return nil, err
	}
	room := pinch.MaxImageBytes
	for _, entry := range slices.Backward(transcript.Entries) {
		room = fitImages(entry.Parts, room)
	}
	return transcript, nil
}

// fitImages empties the images for which there is no room, and returns the room that is left.
func fitImages(parts []plugin.Part, room int) int {
	for _, part := range parts {
		switch {
		case part.Result != nil:
			room = fitImages(part.Result.Parts, room)
		case part.Image != nil && len(part.Image.Data) > room:
			part.Image.Data = nil
		case part.Image != nil:
			room -= len(part.Image.Data)
		}
	}
	return room
}

// usage also lists the period's days, since the browser may be in another time zone.
func (s *Server) usage(r *http.Request) (any, error) {
	n, err := queryNumber(r, "days", 14, 366)
	if err != nil {
		return nil, err
	}
	year, month, today := time.Now().Date()
	first, days := today-n+1, make([]string, n)
	for i := range days {
		days[i] = time.Date(year, month, first+i, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
	}
	totals, err := s.engine.Usage(time.Date(year, month, first, 0, 0, 0, 0, time.Local))
	return map[string]any{"days": days, "totals": totals}, err
}
