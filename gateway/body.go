package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/internal/wire"
)

const (
	maxBodyBytes = gatewayapi.MaxBodyBytes
	// maxControlBytes bounds a request that starts no turn.
	maxControlBytes = 1 << 20
	// A body is read in blocks. Most fit in one, and are never copied.
	blockBytes = 256 << 10
	// bodyTime lets the largest body arrive at about 2 Mbit/s.
	bodyTime = 2 * time.Minute
	// noRoomRetry is the Retry-After of a request that found no room.
	noRoomRetry = 5 * time.Second
)

type block = [blockBytes]byte

// bodies reads the bodies of turns within a budget, into blocks that it reuses.
type bodies struct {
	budget *bodyBudget
	blocks sync.Pool
}

func newBodies() *bodies {
	return &bodies{budget: newBodyBudget(), blocks: sync.Pool{New: func() any { return new(block) }}}
}

// serve lends a request's body to decode, and then calls answer, unless it has
// refused the request. What was decoded is as large as the body, so that counts
// against the budget until answer returns.
func (b *bodies) serve(w http.ResponseWriter, r *http.Request, decode func([]byte) error, answer func()) {
	if refuseEncoded(w, r) {
		return
	}
	room := &claim{budget: b.budget}
	defer room.release()
	body := http.MaxBytesReader(w, r.Body, maxBodyBytes)
	err := b.lend(r, body, room, func(data []byte) error {
		// The server goes on reading to notice a disconnect, and would take the body's deadline for one.
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		// Windows tools save a request with a byte order mark.
		return decode(textfile.TrimBOM(data))
	})
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		answer()
	case tooLarge:
		writeError(w, r, http.StatusRequestEntityTooLarge, "the body is past the limit of 32 MiB; send less history or smaller images")
	case errors.Is(err, errNoRoom):
		room.release()
		// A client that is still sending would see a broken pipe, and not the status.
		_, _ = io.Copy(io.Discard, body)
		writeRefusal(w, r, refusal{Error: wire.Error{Status: http.StatusServiceUnavailable, Message: err.Error()}, retryAfter: noRoomRetry})
	case r.Context().Err() != nil && errors.Is(err, context.Cause(r.Context())):
		writeRefusal(w, r, refusalOf(err))
	default:
		writeError(w, r, http.StatusBadRequest, err.Error())
	}
}

func (b *bodies) lend(r *http.Request, body io.Reader, room *claim, use func([]byte) error) error {
	if r.ContentLength > maxBodyBytes {
		return &http.MaxBytesError{Limit: maxBodyBytes}
	}
	var filled [][]byte
	giveBack := func() {
		for _, data := range filled {
			b.blocks.Put((*block)(data[:blockBytes]))
		}
		filled = nil
	}
	defer giveBack()
	var total int64
	for ended := false; !ended; {
		size := expectedSize(r.ContentLength, total)
		if err := room.grow(r.Context(), min(blockBytes, size-total), size); err != nil {
			return err
		}
		data, err := fill(b.blocks.Get().(*block), body)
		filled, total = append(filled, data), total+int64(len(data))
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return fmt.Errorf("cannot read the body: %w", err)
		}
	}
	room.shrink(total)
	if len(filled) == 1 {
		return use(filled[0])
	}
	whole := bytes.Join(filled, nil)
	giveBack()
	return use(whole)
}

// expectedSize takes a body of no stated length to be one block, and once it has
// outgrown that, to be of the largest size.
func expectedSize(stated, read int64) int64 {
	switch {
	case stated >= read:
		return stated
	case read == 0:
		return blockBytes
	default:
		return maxBodyBytes
	}
}

// fill reads until the block is full. Unlike [io.ReadFull], it tells a body's end
// from a connection's.
func fill(into *block, body io.Reader) (data []byte, err error) {
	var size int
	for size < len(into) && err == nil {
		var n int
		n, err = body.Read(into[size:])
		size += n
	}
	return into[:size], err
}

func refuseEncoded(w http.ResponseWriter, r *http.Request) (refused bool) {
	encoding := r.Header.Get("Content-Encoding")
	if refused = encoding != "" && encoding != "identity"; refused {
		writeError(w, r, http.StatusUnsupportedMediaType, "pinch takes no Content-Encoding; send the body uncompressed")
	}
	return refused
}

// readControl reads a request that starts no turn. It is outside the budget, since
// the turns that hold that may be waiting for it. If it returns false, it has answered.
func readControl(w http.ResponseWriter, r *http.Request, into any) bool {
	if refuseEncoded(w, r) {
		return false
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxControlBytes))
	if err == nil {
		err = wire.DecodeBody(textfile.TrimBOM(data), into)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		writeError(w, r, http.StatusRequestEntityTooLarge, "the body is past this endpoint's limit of 1 MiB")
	} else if err != nil {
		writeError(w, r, http.StatusBadRequest, err.Error())
	}
	return err == nil
}
