package bridge

import (
	"io"
	"maps"
	"net/http"
	"sync"
	"time"
)

// heartbeatInterval is well below the time that HTTP clients wait for headers
// or for the next byte, which is a minute for the least patient.
const heartbeatInterval = 20 * time.Second

// A patientReply keeps a client from giving up on a slow call, by sending the
// headers early and then white space, which JSON allows before a value.
type patientReply struct {
	out      http.ResponseWriter
	interval time.Duration
	// header is the SDK's own copy, since a heartbeat may come at any time.
	header http.Header

	mu         sync.Mutex
	headerSent bool
	answered   bool
}

func newPatientReply(out http.ResponseWriter, interval time.Duration) *patientReply {
	return &patientReply{out: out, interval: interval, header: http.Header{}}
}

func (r *patientReply) Header() http.Header { return r.header }

func (r *patientReply) WriteHeader(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered = true
	r.sendHeader(status, r.header)
}

func (r *patientReply) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return r.out.Write(data)
}

// finish must be called before the HTTP handler returns.
func (r *patientReply) finish() { r.WriteHeader(http.StatusOK) }

func (r *patientReply) sendHeader(status int, header http.Header) {
	if r.headerSent {
		return
	}
	r.headerSent = true
	maps.Copy(r.out.Header(), header)
	r.out.WriteHeader(status)
}

// keepAlive sends heartbeats until stop is called.
func (r *patientReply) keepAlive() (stop func()) {
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		ticker := time.NewTicker(r.interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				r.beat()
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		beating.Wait()
	}
}

func (r *patientReply) beat() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answered {
		return
	}
	r.sendHeader(http.StatusOK, http.Header{"Content-Type": {"application/json"}})
	// A client that has gone is noticed through the request's context.
	_, _ = io.WriteString(r.out, " ")
	_ = http.NewResponseController(r.out).Flush()
}
