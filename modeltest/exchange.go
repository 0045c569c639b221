package modeltest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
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
}

func (x *exchange) answer(reply Reply) {
	x.prepare(reply)
	f := x.Fault
	switch {
	case f != nil && f.kind == hang && (len(x.Chunks) == 0 || !x.request.Stream):
		<-x.ctx.Done()
	case f != nil && f.Status != 0 && (!f.InStream || !x.request.Stream):
		x.refuse(f)
	case x.request.Stream:
		x.w.Header().Set("Content-Type", "text/event-stream")
		x.vendor.stream(x)
	default:
		x.eachChunk(func(string) {})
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

// data writes an event with no name.
func (x *exchange) data(body object) { fmt.Fprintf(x.w, "data: %s\n\n", encode(body)) }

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

// eachChunk paces the text.
func (x *exchange) eachChunk(write func(text string)) {
	for i, chunk := range x.Chunks {
		if i > 0 && x.Gate != nil {
			await(x.ctx, x.Gate)
		}
		if i > 0 && x.Delay > 0 {
			await(x.ctx, time.After(x.Delay))
		}
		write(chunk)
		if x.request.Stream {
			x.flush()
		}
	}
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
	if x.Fault.kind == hang {
		<-x.ctx.Done()
	}
	panic(http.ErrAbortHandler)
}

// halves splits arguments in two, so that a client has to join the deltas.
func halves(s string) []string {
	runes := []rune(s)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

func encode(body object) []byte {
	data, err := json.Marshal(body, json.Deterministic(true))
	if err != nil {
		panic(fmt.Errorf("modeltest: the scripted reply is not valid JSON or UTF-8: %w", err))
	}
	return data
}
