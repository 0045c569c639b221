package modeltest

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// DefaultText is the answer to a model call that nothing was scripted for.
const DefaultText = "Hello from the model."

// Signature is the signature, or encrypted content, of all thinking.
const Signature = "bW9kZWx0ZXN0"

// A Reply is one response of the model: thinking, then text, then tool calls.
// The zero value is an empty answer.
type Reply struct {
	Thinking string
	// Chunks is the text. Each is one delta of a stream.
	Chunks []string
	// FirstDelay is the pause between the headers and the first token.
	FirstDelay time.Duration
	// Delay is the pause between two chunks, or two pieces of [CallInPieces].
	Delay time.Duration
	// Gate holds each chunk or piece after the first until it yields a value or is closed.
	Gate      <-chan struct{}
	ToolCalls []ToolCall
	// Length says that the model ran out of output tokens.
	Length bool
	// Usage defaults to 10 input and 5 output tokens.
	Usage Usage
	// Garble is the number, from 1, of a chunk whose event is not valid JSON. The
	// stream goes on after it.
	Garble int
	// NoSentinel leaves [DONE] or message_stop out of a stream that is otherwise
	// whole. The other two protocols have no such event.
	NoSentinel bool
	// Fault takes the place of whatever would follow the text, or the pieces of
	// [CallInPieces].
	Fault *Fault
}

// Usage is in tokens. Input leaves out the cached ones; the protocols that
// count them in are sent the sum. Only Anthropic's has CacheWrite.
type Usage struct{ Input, Output, CacheRead, CacheWrite int }

// A Fault is a failure in the vendor's own shape.
type Fault struct {
	// Status is the HTTP status. With InStream it picks the error's type.
	Status int
	// Message and Code replace the vendor's usual ones for the status. Code is
	// Anthropic's error type, OpenAI's code or Google's status.
	Message, Code string
	// Body replaces the whole body.
	Body       string
	RetryAfter time.Duration
	Header     http.Header
	// InStream sends the error as an event of a stream whose status is 200.
	InStream bool

	kind faultKind
	// interval is the time between keep-alives.
	interval time.Duration
}

type faultKind int

const (
	byStatus faultKind = iota
	overflow
	noCredit
	refusal
	cut
	reset
	hang
)

// Text is an answer, streamed in these chunks.
func Text(chunks ...string) Reply { return Reply{Chunks: chunks} }

// Call is a call to one tool, whose arguments are a JSON object. See [ToolCall].
func Call(name, args string) Reply { return Reply{ToolCalls: []ToolCall{{Name: name, Args: args}}} }

// CallInPieces is a call whose arguments are streamed in these pieces, paced as
// chunks are. A fault that follows, as in CallInPieces(…).Then(Cut()), comes after
// the last piece and leaves the call open. Google sends only whole calls, so its
// stream is silent for as long.
func CallInPieces(name string, pieces ...string) Reply {
	return Reply{ToolCalls: []ToolCall{{Name: name, Args: strings.Join(pieces, ""), pieces: &pieces}}}
}

// Then adds next's tool calls and fault to r, as in Text("half").Then(Cut())
// or Call("a", "{}").Then(Call("b", "{}")).
func (r Reply) Then(next Reply) Reply {
	r.ToolCalls = append(r.ToolCalls[:len(r.ToolCalls):len(r.ToolCalls)], next.ToolCalls...)
	r.Fault = next.Fault
	return r
}

// Status is an error response.
func Status(status int) Reply { return Reply{Fault: &Fault{Status: status}} }

// RateLimit is a 429 that says when to come back.
func RateLimit(retryAfter time.Duration) Reply {
	return Reply{Fault: &Fault{Status: http.StatusTooManyRequests, RetryAfter: retryAfter}}
}

// SubscriptionLimit is the 429 of a Claude subscription whose five-hour window
// is spent. Claude Code reads it so only with an OAuth login.
func SubscriptionLimit(reset time.Time) Reply {
	header := http.Header{}
	header.Set("Anthropic-Ratelimit-Unified-Status", "rejected")
	header.Set("Anthropic-Ratelimit-Unified-Representative-Claim", "five_hour")
	header.Set("Anthropic-Ratelimit-Unified-Reset", strconv.FormatInt(reset.Unix(), 10))
	return Reply{Fault: &Fault{Status: http.StatusTooManyRequests, Header: header}}
}

// Overflow says that the prompt is larger than the context window.
func Overflow() Reply { return Reply{Fault: &Fault{Status: http.StatusBadRequest, kind: overflow}} }

// NoCredit says that the account cannot pay: a 400 from Anthropic, a 429 from
// the others.
func NoCredit() Reply {
	return Reply{Fault: &Fault{Status: http.StatusTooManyRequests, kind: noCredit}}
}

// Refusal is the vendor's safety refusal of a request: a 400, or from Google a 200
// that says that the prompt was blocked.
func Refusal() Reply { return Reply{Fault: &Fault{Status: http.StatusBadRequest, kind: refusal}} }

// RejectPrefill makes a handler for [Server.Handle] that answers 400 to a
// conversation which ends with the assistant's message, and leaves the rest to next.
func RejectPrefill(next func(*Request) Reply) func(*Request) Reply {
	return func(r *Request) Reply {
		if n := len(r.Messages); n == 0 || r.Messages[n-1].Role != assistant {
			return next(r)
		}
		return Reply{Fault: &Fault{
			Status:  http.StatusBadRequest,
			Message: "This model does not support assistant message prefill. The conversation must end with a user message.",
		}}
	}
}

// StreamError is an error event inside a 200 stream, of the type that the
// status would have. A request that is not streamed gets the status.
func StreamError(status int) Reply { return Reply{Fault: &Fault{Status: status, InStream: true}} }

// Cut drops the connection after a 200 status.
func Cut() Reply { return Reply{Fault: &Fault{kind: cut}} }

// ConnectionReset resets the TCP connection before any byte of a response.
func ConnectionReset() Reply { return Reply{Fault: &Fault{kind: reset}} }

// KeepAlives opens a stream, and after any text sends only a ping at each
// interval, until the client leaves. A request that is not streamed hangs.
func KeepAlives(interval time.Duration) Reply {
	return Reply{Fault: &Fault{kind: hang, interval: interval}}
}

// Hang goes silent until the client leaves. With no text before it, not even
// a status is sent.
func Hang() Reply { return Reply{Fault: &Fault{kind: hang}} }
