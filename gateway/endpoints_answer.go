package gateway

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
)

// answer runs the turn that a request asks for. A disconnect cancels it.
func (a *modelAPIs) answer(w http.ResponseWriter, r *http.Request, x *wire.Exchange) {
	turn, err := a.turnOf(r.Header, x)
	if err != nil {
		writeRefusal(w, r, refusalOf(err))
		return
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	out := &delivery{w: w, options: &a.modelAPIOptions, cancel: cancel, ignored: x.Ignored}
	out.responder = x.Respond(x.Model, &out.events)
	defer out.close()
	if x.Stream {
		turn.OnEvent = out.onEvent
	}

	result, err := a.engine.Run(ctx, turn)
	out.close()
	if result == nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if a.finished != nil {
		a.finished(r, result, err)
	}
	// Too late for a notice, only an error can say that a session lacks this turn.
	unsaid := err != nil && out.started && turn.SessionKey != ""
	switch {
	case result != nil && !unsaid:
		// An answer that could not be stored is still an answer.
		if err != nil {
			result.Notices = append([]string{err.Error()}, result.Notices...)
		}
		out.finish(result, x)
	case out.started:
		out.responder.Fail(refusalOf(err).Error)
		out.send()
	default:
		writeRefusal(w, r, refusalOf(err))
	}
}

// A delivery carries one turn to its caller. It holds the status line back
// until there is content, so that a chain that fails gets an error's status.
type delivery struct {
	w       http.ResponseWriter
	options *modelAPIOptions
	cancel  context.CancelCauseFunc
	ignored []string

	// mu orders the engine's events and the pings, until closed is set.
	mu        sync.Mutex
	responder wire.Responder
	events    wire.Events
	attempt   pinch.Event
	notices   []string
	pinger    *time.Timer

	flushing sync.WaitGroup

	started, flushDue, broken, closed bool
}

func (d *delivery) onEvent(event pinch.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case event.Kind == pinch.AttemptStarted, event.Kind == pinch.SettingsIgnored:
		d.attempt = event
	case event.Kind == pinch.Notice:
		d.notices = append(d.notices, event.Text)
	case event.Kind == pinch.Text && event.Text != "":
		d.responder.Text(event.Text)
	case event.Kind == pinch.Thinking && event.Text != "":
		d.responder.Thinking(event.Text)
	case event.Kind == pinch.ThinkingEnd && event.Reasoning != nil:
		d.responder.ThinkingEnd(*event.Reasoning)
	}
	// Deltas that arrive together leave in one write: the goroutine runs as soon
	// as the backend waits for more. The first one and a backlog go at once.
	const backlogBytes = 16 << 10
	switch pending := len(d.events.Pending); {
	case !d.started || pending > backlogBytes:
		d.flush()
	case pending > 0 && !d.flushDue:
		d.flushDue = true
		d.flushing.Go(d.flushLater)
	}
}

func (d *delivery) flushLater() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.flushDue = false; !d.closed {
		d.flush()
	}
}

func (d *delivery) ping() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.responder.Ping()
		d.flush()
	}
}

// close stops the pings. Only the handler uses the delivery afterwards.
func (d *delivery) close() {
	defer d.flushing.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	if d.pinger != nil {
		d.pinger.Stop()
	}
}

func (d *delivery) flush() {
	if len(d.events.Pending) == 0 {
		return
	}
	if d.send(); !d.broken {
		d.check(http.NewResponseController(d.w).Flush())
	}
	if d.pinger == nil {
		d.pinger = time.AfterFunc(d.options.pingInterval, d.ping)
	}
	d.pinger.Reset(d.options.pingInterval)
}

func (d *delivery) send() {
	if !d.started {
		d.start("text/event-stream")
	}
	// A stream with an event missing must not look whole.
	d.check(d.events.Err)
	d.write(d.events.Pending)
	d.events.Pending = d.events.Pending[:0]
}

func (d *delivery) start(contentType string) {
	d.started = true
	header := d.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Accel-Buffering", "no") // Or nginx holds a stream back.
	header.Set("X-Pinch-Model", headerText(d.attempt.Model))
	if ignored := slices.Concat(d.ignored, d.attempt.Ignored); len(ignored) > 0 {
		header.Set("X-Pinch-Ignored", headerText(strings.Join(ignored, ", ")))
	}
	// The APIs have no other place to say that history was cut or withheld.
	// nginx takes 4 KiB of headers.
	const mostNotices, longestNotice = 5, 240
	for _, notice := range d.notices[:min(len(d.notices), mostNotices)] {
		header.Add("X-Pinch-Notice", headerText(notice[:min(len(notice), longestNotice)]))
	}
}

// write gives each piece a deadline: the backend waits while we write, and a
// caller that has stopped reading must not hold it.
func (d *delivery) write(data []byte) {
	const pieceBytes = 64 << 10
	for piece := range slices.Chunk(data, pieceBytes) {
		if d.broken {
			return
		}
		_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(d.options.writeTimeout))
		_, err := d.w.Write(piece)
		d.check(err)
	}
}

func (d *delivery) check(err error) {
	if err != nil {
		d.broken = true
		d.cancel(errors.Join(context.Canceled, err))
	}
}

func (d *delivery) finish(result *pinch.Result, x *wire.Exchange) {
	d.attempt, d.notices = pinch.Event{Model: result.Ref(), Ignored: result.Ignored}, result.Notices
	answer := wire.Answer{
		Text: result.Text, Reasoning: result.Reasoning, Calls: result.ToolCalls,
		Stop: result.Stop, StopText: result.StopText, Usage: result.Usage,
	}
	if x.HideThinking {
		answer.Reasoning = nil
	}
	if x.Stream {
		d.responder.Finish(answer)
		d.send()
		return
	}
	body, err := plugin.EncodeJSON(d.responder.Whole(answer))
	if err != nil {
		http.Error(d.w, "cannot encode the answer: "+err.Error(), http.StatusInternalServerError)
		return
	}
	d.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	d.start("application/json")
	d.write(body)
}

// headerText keeps a caller's words from breaking a header.
func headerText(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text)
}
