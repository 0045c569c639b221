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
	budget, firstBlocks *bodyBudget
	// objects counts JSON objects, since a body of many small ones decodes to far more than its size.
	objects *bodyBudget
	blocks  sync.Pool
}

func newBodies() *bodies {
	return &bodies{
		budget: newBodyBudget(budgetBytes), firstBlocks: newBodyBudget(maxBodyBytes), objects: newBodyBudget(2 * wire.MaxObjects),
		blocks: sync.Pool{New: func() any { return new(block) }},
	}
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
	decoded := &claim{budget: b.objects}
	defer decoded.release()
	body := http.MaxBytesReader(w, r.Body, maxBodyBytes)
	err := b.lend(r, body, room, func(data []byte) error {
		// The server goes on reading to notice a disconnect, and would take the body's deadline for one.
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		objects, err := wire.CheckShape(data)
		if err != nil {
			return err
		}
		decoded.waited = room.waited
		if err := decoded.grow(r.Context(), int64(objects), int64(objects)); err != nil {
			return err
		}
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

func (b *bodies) lend(r *http.Request, body io.Reader, room *claim, use func([]byte) error) (err error) {
	size := r.ContentLength
	if size > maxBodyBytes {
		return &http.MaxBytesError{Limit: maxBodyBytes}
	}
	in := &incoming{body: body, pool: &b.blocks}
	defer in.giveBack()
	if size < 0 {
		if size, err = b.sizeUp(r.Context(), in, room); err != nil {
			return err
		}
	}
	for !in.ended {
		if isWellUnderWay := r.ContentLength > in.total && in.total > r.ContentLength/8; isWellUnderWay {
			return in.lendInOnePiece(r, room, use)
		}
		// A handler in front of ours may have replaced the body and kept its length.
		if in.total > size {
			size = maxBodyBytes
		}
		if err := room.grow(r.Context(), min(blockBytes, size-in.total), size); err != nil {
			return err
		}
		if err := in.readBlock(); err != nil {
			return err
		}
	}
	room.shrink(in.total)
	if len(in.blocks) == 1 {
		return use(in.blocks[0])
	}
	whole := bytes.Join(in.blocks, nil)
	in.giveBack()
	return use(whole)
}

// lendInOnePiece reads the rest of a body of stated length straight into place, which
// spares a second copy of it. One that has barely begun is not trusted with that room.
func (in *incoming) lendInOnePiece(r *http.Request, room *claim, use func([]byte) error) error {
	if err := room.grow(r.Context(), r.ContentLength-in.total, r.ContentLength); err != nil {
		return err
	}
	whole := bytes.NewBuffer(make([]byte, 0, r.ContentLength+bytes.MinRead))
	for _, data := range in.blocks {
		whole.Write(data)
	}
	in.giveBack()
	if _, err := whole.ReadFrom(in.body); err != nil {
		return fmt.Errorf("cannot read the body: %w", err)
	}
	return use(whole.Bytes())
}

// sizeUp reads the first block of a body with no stated length, and takes one that
// goes on to be of the largest size. Until the body is let in, that block has a
// budget of its own, or it would keep those that are half read from ending.
func (b *bodies) sizeUp(ctx context.Context, in *incoming, room *claim) (size int64, err error) {
	first := &claim{budget: b.firstBlocks}
	defer first.release()
	if err := first.grow(ctx, blockBytes, blockBytes); err != nil {
		return 0, err
	}
	if err := in.readBlock(); err != nil {
		return 0, err
	}
	size = maxBodyBytes
	if in.ended {
		size = in.total
	}
	room.waited = first.waited
	return size, room.grow(ctx, in.total, size)
}

// An incoming body is as much of one as has been read.
type incoming struct {
	body io.Reader
	pool *sync.Pool

	blocks [][]byte
	total  int64
	ended  bool
}

// readBlock does not use [io.ReadFull], which reports a body's end as it does a connection's.
func (in *incoming) readBlock() (err error) {
	into, size := in.pool.Get().(*block), 0
	for size < len(into) && err == nil {
		var n int
		n, err = in.body.Read(into[size:])
		size += n
	}
	in.blocks, in.total = append(in.blocks, into[:size]), in.total+int64(size)
	in.ended = errors.Is(err, io.EOF)
	if err != nil && !in.ended {
		return fmt.Errorf("cannot read the body: %w", err)
	}
	return nil
}

func (in *incoming) giveBack() {
	for _, data := range in.blocks {
		in.pool.Put((*block)(data[:blockBytes]))
	}
	in.blocks = nil
}

func refuseEncoded(w http.ResponseWriter, r *http.Request) (refused bool) {
	encoding := r.Header.Get("Content-Encoding")
	refused = encoding != "" && encoding != "identity"
	if refused {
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
		_, err = wire.CheckShape(data)
	}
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
