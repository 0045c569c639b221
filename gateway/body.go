package gateway

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/internal/wire"
)

const (
	maxBodyBytes = gatewayapi.MaxBodyBytes
	// A buffer that an unusually large body grew is not kept.
	maxPooledBytes = 1 << 20
	// bodyTime lets the largest body arrive at about 2 Mbit/s.
	bodyTime = 2 * time.Minute
)

// bodies reads request bodies into buffers that it reuses. The zero value is ready.
type bodies struct{ pool sync.Pool }

// read lends a request's body to decode, and lets go of it before the turn
// starts, which may be long. If it returns false, it has answered.
func (b *bodies) read(w http.ResponseWriter, r *http.Request, decode func([]byte) error) bool {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		writeError(w, r, http.StatusUnsupportedMediaType, "pinch takes no Content-Encoding; send the body uncompressed")
		return false
	}
	err := b.lend(w, r, decode)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		writeError(w, r, http.StatusRequestEntityTooLarge, "the body is past the limit of 32 MiB; send less history or smaller images")
	} else if err != nil {
		writeError(w, r, http.StatusBadRequest, err.Error())
	}
	return err == nil
}

func (b *bodies) lend(w http.ResponseWriter, r *http.Request, decode func([]byte) error) error {
	if r.ContentLength > maxBodyBytes {
		return &http.MaxBytesError{Limit: maxBodyBytes}
	}
	body, reused := b.pool.Get().(*bytes.Buffer)
	if !reused {
		body = new(bytes.Buffer)
	}
	defer func() {
		if body.Cap() <= maxPooledBytes {
			body.Reset()
			b.pool.Put(body)
		}
	}()
	body.Grow(int(r.ContentLength) + bytes.MinRead)
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBodyBytes)); err != nil {
		return fmt.Errorf("cannot read the body: %w", err)
	}
	// The server goes on reading to notice a disconnect, and would take the body's deadline for one.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	// Windows tools save a request with a byte order mark.
	return decode(textfile.TrimBOM(body.Bytes()))
}

// readJSON is [bodies.read] for the gateway's own API.
func readJSON(w http.ResponseWriter, r *http.Request, into any) bool {
	return new(bodies).read(w, r, func(body []byte) error { return wire.DecodeBody(body, into) })
}
