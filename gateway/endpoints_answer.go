package gateway

import (
	"context"
	"errors"
	"fmt"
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
func (a *modelAPIs) answer(w http.ResponseWriter, r *http.Request, exchange *wire.Exchange, arrived time.Time) {
	turn, err := a.turnOf(r.Header, exchange)
	if err != nil {
		writeRefusal(w, r, refusalOf(err))
		return
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	out := &delivery{w: w, options: &a.modelAPIOptions, cancel: cancel, ignored: exchange.Ignored}
	out.responder = exchange.Respond(&out.events)
	out.responder.SetModel(exchange.Model)
	out.calls.To = out.responder
	defer out.close()
	if exchange.Stream {
		turn.OnEvent = out.onEvent
		out.startPinging(arrived)
	}

	result, err := a.engine.Run(ctx, turn)
	out.close()
	if result == nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if a.finished != nil {
		a.finished(result, err)
	}
	// Once the headers have gone, only an error can say that a session lacks this turn.
	tooLateForNotice := err != nil && out.started && turn.SessionKey != ""
	switch {
	case result != nil && !tooLateForNotice:
		// An answer that could not be stored is still an answer.
		if err != nil {
			result.Notices = append([]string{err.Error()}, result.Notices...)
		}
		out.finish(result, exchange)
	case out.started:
		out.responder.Fail(refusalOf(err).Error)
		out.send()
	default:
		writeRefusal(w, r, refusalOf(err))
	}
}

// A delivery carries one turn to its caller. It holds the status line back
// until there is content or a ping is due, so that a chain that fails quickly gets
// an error's status.
type delivery struct {
	w       http.ResponseWriter
	options *modelAPIOptions
	cancel  context.CancelCauseFunc
	ignored []string

	// mu orders the engine's events and the pings, until closed is set.
	mu        sync.Mutex
	responder wire.Responder
	calls     wire.CallStream
	events    wire.Events
	attempt   pinch.Event
	notices   []string
	pinger    *time.Timer

	// started says that the status has been sent.
	started bool
	// flushDue says that a goroutine of flushing is on its way to send the events.
	flushDue bool
	flushing sync.WaitGroup
	// broken says that nothing more can be written.
	broken bool
	closed bool
}

func (d *delivery) onEvent(event pinch.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case event.Kind == pinch.AttemptStarted, event.Kind == pinch.SettingsIgnored:
		d.attempt = event
		d.responder.SetModel(event.Model)
	case event.Kind == pinch.Notice:
		d.notices = append(d.notices, event.Text)
	case event.Kind == pinch.Text && event.Text != "":
		d.responder.Text(event.Text)
	case event.Kind == pinch.Thinking && event.Text != "":
		d.responder.Thinking(event.Text)
	case event.Kind == pinch.ThinkingEnd && event.Reasoning != nil:
		d.responder.ThinkingEnd(*event.Reasoning)
	case event.Kind == pinch.ToolArguments:
		d.calls.Write(*event.Call, event.Text)
	}
	// Deltas that arrive together leave in one write: the goroutine runs as soon
	// as the backend waits for more. The first one and a backlog go at once.
	const backlogBytes = 16 << 10
	switch pending := len(d.events.Pending); {
	case !d.started || pending > backlogBytes:
		d.flush()
	case pending > 0 && !d.flushDue:
		d.flushDue = true
		d.flushing.Go(func() { d.inBackground(d.flushLater) })
	}
}

// inBackground takes a step for a goroutine of the delivery's own, unless it is
// closed. A panic there ends only this turn.
func (d *delivery) inBackground(step func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		d.breakOn(catchPanic(d.options.log, "the stream", step))
	}
}

func (d *delivery) flushLater() {
	d.flushDue = false
	d.flush()
}

// startPinging counts the first silence from the request's arrival.
func (d *delivery) startPinging(arrived time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pinger = time.AfterFunc(d.options.pingInterval-time.Since(arrived), func() { d.inBackground(d.ping) })
}

func (d *delivery) ping() {
	if !d.started {
		// The candidate of the moment may yet fail, and a header cannot be taken back.
		d.attempt = pinch.Event{}
	}
	d.responder.Ping()
	d.flush()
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
	d.send()
	if !d.broken {
		d.breakOn(http.NewResponseController(d.w).Flush())
	}
	d.pinger.Reset(d.options.pingInterval)
}

func (d *delivery) send() {
	if !d.started {
		d.start("text/event-stream")
	}
	// A stream with an event missing must not look whole.
	d.breakOn(d.events.Err)
	d.write(d.events.Pending)
	d.events.Pending = d.events.Pending[:0]
}

func (d *delivery) start(contentType string) {
	d.started = true
	header := d.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Accel-Buffering", "no") // Or nginx holds a stream back.
	if d.attempt.Model != "" {
		header.Set("X-Pinch-Model", headerText(d.attempt.Model))
	}
	if ignored := slices.Concat(d.ignored, d.attempt.Ignored); len(ignored) > 0 {
		header.Set("X-Pinch-Ignored", headerText(strings.Join(ignored, ", ")))
	}
	// The APIs have no other place to say that history was cut or withheld.
	for _, notice := range fitNotices(d.notices) {
		header.Add("X-Pinch-Notice", headerText(notice))
	}
}

// fitNotices keeps within the 4 KiB of headers that nginx takes, and says what it left out.
func fitNotices(notices []string) (fitted []string) {
	const mostNotices, longestNotice = 5, 240
	for i, notice := range notices {
		if i == mostNotices {
			return append(fitted, fmt.Sprintf("and %d more", len(notices)-i))
		}
		fitted = append(fitted, notice[:min(len(notice), longestNotice)])
	}
	return fitted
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
		d.breakOn(err)
	}
}

// breakOn gives up the response and cancels the turn, unless err is nil.
func (d *delivery) breakOn(err error) {
	if err != nil {
		d.broken = true
		d.cancel(errors.Join(context.Canceled, err))
	}
}

func (d *delivery) finish(result *pinch.Result, exchange *wire.Exchange) {
	d.attempt, d.notices = pinch.Event{Model: result.Ref(), Ignored: result.Ignored}, result.Notices
	// No model answers a chat command.
	if result.Model != "" {
		d.responder.SetModel(result.Ref())
	}
	answer := wire.Answer{
		Text: result.Text, Reasoning: result.Reasoning, Calls: result.ToolCalls,
		Stop: result.Stop, StopText: result.StopText, Usage: result.Usage,
	}
	if exchange.HideThinking {
		answer.Reasoning = nil
	}
	if exchange.Stream {
		d.calls.Complete(answer.Calls)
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
