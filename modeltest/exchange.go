package modeltest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

type object = map[string]any

// An exchange writes one reply. Like any HTTP handler it gives up on a
// response by panicking with [http.ErrAbortHandler].
type exchange struct {
	Reply
	ctx     context.Context
	w       http.ResponseWriter
	vendor  vendor
	request *Request
	// id is unique, since a CLI merges messages that share one.
	id     string
	events int
	// paced says that a chunk or piece has been written, so the next must wait.
	paced bool
	// garbling says that the next event is to be broken.
	garbling bool
}

func (x *exchange) answer(reply Reply) {
	x.prepare(reply)
	f := x.Fault
	switch {
	case f != nil && f.kind == reset:
		x.resetConnection()
	case f != nil && f.kind == hang && (!x.request.Stream || len(x.Chunks) == 0 && !x.inPieces() && f.interval == 0):
		<-x.ctx.Done()
	case f != nil && f.kind == refusal && x.request.Protocol == Google:
		google{}.block(x)
	case f != nil && f.Status != 0 && (!f.InStream || !x.request.Stream):
		x.refuse(f)
	case x.request.Stream:
		x.w.Header().Set("Content-Type", "text/event-stream")
		x.vendor.stream(x)
	default:
		x.awaitFirstToken()
		x.eachChunk(func(string) {})
		for _, call := range x.ToolCalls {
			x.eachPiece(call, func(string) {})
		}
		if f != nil {
			x.w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(x.w, `{"id":`)
			x.failIfScripted()
		}
		x.send(http.StatusOK, x.vendor.whole(x))
	}
}

func (x *exchange) prepare(reply Reply) {
	x.Reply, x.id = reply, rand.Text()
	x.Usage = cmp.Or(x.Usage, Usage{Input: 10, Output: 5})
	x.ToolCalls = slices.Clone(x.ToolCalls)
	for i := range x.ToolCalls {
		call := &x.ToolCalls[i]
		if tool, offered := x.request.FindTool(call.Name); offered {
			call.Name, call.Namespace = tool.Name, cmp.Or(call.Namespace, tool.Namespace)
		}
		call.ID = cmp.Or(call.ID, "call_"+x.id+strconv.Itoa(i))
		call.Args = cmp.Or(call.Args, "{}")
	}
}

func (x *exchange) text() string { return strings.Join(x.Chunks, "") }

// stop picks the vendor's word for how the reply ends.
func (x *exchange) stop(end, toolUse, length string) string {
	switch {
	case x.Length:
		return length
	case len(x.ToolCalls) > 0:
		return toolUse
	}
	return end
}

func (x *exchange) refuse(f *Fault) {
	maps.Copy(x.w.Header(), f.Header)
	if f.RetryAfter > 0 {
		x.w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(f.RetryAfter.Seconds()))))
	}
	status := f.Status
	if f.kind == noCredit && x.request.Protocol == Anthropic {
		status = http.StatusBadRequest
	}
	if f.Body != "" {
		x.w.WriteHeader(status)
		_, _ = io.WriteString(x.w, f.Body)
		return
	}
	x.send(status, x.vendor.errorBody(f))
}

func (x *exchange) send(status int, body object) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	_, _ = x.w.Write(encode(body))
}

func (x *exchange) resetConnection() {
	conn, _, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	// With no time to linger, closing sends RST in place of FIN.
	_ = conn.(*net.TCPConn).SetLinger(0)
	conn.Close()
}

// data writes an event with no name.
func (x *exchange) data(body object) {
	data := encode(body)
	if x.garbling {
		data, x.garbling = data[:len(data)/2], false
	}
	fmt.Fprintf(x.w, "data: %s\n\n", data)
}

// event writes an event whose type repeats its name.
func (x *exchange) event(name string, body object) {
	body["type"] = name
	fmt.Fprintf(x.w, "event: %s\n", name)
	x.data(body)
}

func (x *exchange) flush() {
	if err := http.NewResponseController(x.w).Flush(); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// awaitFirstToken sends what a stream has so far, and waits out FirstDelay.
func (x *exchange) awaitFirstToken() {
	if x.FirstDelay == 0 {
		return
	}
	if x.request.Stream {
		x.flush()
	}
	await(x.ctx, time.After(x.FirstDelay))
}

// eachChunk paces the text.
func (x *exchange) eachChunk(write func(text string)) {
	for i, chunk := range x.Chunks {
		x.garbling = i+1 == x.Garble
		x.pace(chunk, write)
	}
}

// eachPiece paces a call's arguments. Those of a plain call come in two halves at
// once, so that a client has to join the deltas.
func (x *exchange) eachPiece(call ToolCall, write func(piece string)) {
	if call.pieces == nil {
		runes := []rune(call.Args)
		write(string(runes[:len(runes)/2]))
		write(string(runes[len(runes)/2:]))
		return
	}
	for _, piece := range *call.pieces {
		x.pace(piece, write)
	}
}

func (x *exchange) pace(text string, write func(string)) {
	if x.paced && x.Gate != nil {
		await(x.ctx, x.Gate)
	}
	if x.paced && x.Delay > 0 {
		await(x.ctx, time.After(x.Delay))
	}
	x.paced = true
	write(text)
	if x.request.Stream {
		x.flush()
	}
}

func (x *exchange) inPieces() bool {
	return slices.ContainsFunc(x.ToolCalls, func(call ToolCall) bool { return call.pieces != nil })
}

// failAfterText plays the fault unless it belongs inside a call.
func (x *exchange) failAfterText() bool { return !x.inPieces() && x.failIfScripted() }

// failInCall plays the fault if call is the last one that comes in pieces.
func (x *exchange) failInCall(call ToolCall) bool {
	for _, last := range slices.Backward(x.ToolCalls) {
		if last.pieces != nil {
			return last == call && x.failIfScripted()
		}
	}
	return false
}

func await[T any](ctx context.Context, c <-chan T) {
	select {
	case <-c:
	case <-ctx.Done():
		panic(http.ErrAbortHandler)
	}
}

// failIfScripted plays the fault of a reply that has begun, and reports
// whether that ended it.
func (x *exchange) failIfScripted() bool {
	switch {
	case x.Fault == nil:
		return false
	case x.Fault.InStream:
		x.vendor.streamError(x, x.Fault)
		return true
	}
	x.flush()
	for x.Fault.interval > 0 {
		await(x.ctx, time.After(x.Fault.interval))
		x.keepAlive()
	}
	if x.Fault.kind == hang {
		<-x.ctx.Done()
	}
	panic(http.ErrAbortHandler)
}

func (x *exchange) keepAlive() {
	switch x.request.Protocol {
	case Anthropic:
		x.event("ping", object{})
	case OpenAIResponses:
		x.event("keepalive", object{})
	default:
		_, _ = io.WriteString(x.w, ": keep-alive\n\n")
	}
	x.flush()
}

func encode(body object) []byte {
	data, err := json.Marshal(body, json.Deterministic(true))
	if err != nil {
		panic(fmt.Errorf("modeltest: the scripted reply is not valid JSON or UTF-8: %w", err))
	}
	return data
}
