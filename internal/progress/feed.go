package progress

import (
	"slices"
	"sync"
)

const maxNotices = 100

// A Listener is the caller's end of a [Feed].
type Listener struct {
	// Deliver gets one event at a time. Nil discards them.
	Deliver func(Event)
	// NoReset says that the caller cannot take text back.
	NoReset bool
	// HideThinking leaves reasoning out.
	HideThinking bool
}

// A Feed is safe for concurrent use. Events are queued, which any holder of a
// lock may do, and delivered by Flush, which none may call: the listener is the
// caller's code, and may block or call the engine.
type Feed struct {
	listener Listener
	// delivering is held by the goroutine that is in the listener, and guards only
	// delivered: the last batch, whose memory is reused.
	delivering sync.Mutex
	delivered  []Event

	mu      sync.Mutex
	queue   []Event
	notices []string
	// shown says that the caller holds text or reasoning of the current attempt.
	shown  bool
	closed bool
}

// NewFeed returns a feed to a listener.
func NewFeed(listener Listener) *Feed {
	return &Feed{listener: listener}
}

// Queue adds an event. A notice is added only the first time.
func (f *Feed) Queue(event Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.add(event)
}

func (f *Feed) add(event Event) {
	if event.Kind == Notice {
		if event.Text == "" || len(f.notices) == maxNotices || slices.Contains(f.notices, event.Text) {
			return
		}
		f.notices = append(f.notices, event.Text)
	}
	isReasoning := event.Kind == Thinking || event.Kind == ThinkingEnd
	if f.closed || f.listener.Deliver == nil || isReasoning && f.listener.HideThinking {
		return
	}
	f.shown = event.Kind != Reset && (f.shown || isReasoning || event.Kind == Text || event.Kind == ToolArguments)
	f.queue = append(f.queue, event)
}

// QueueNotices adds sentences for the user.
func (f *Feed) QueueNotices(notices ...string) {
	for _, notice := range notices {
		f.Queue(Event{Kind: Notice, Text: notice})
	}
}

// Withdraw queues a Reset if the caller has been shown anything. It returns
// false if the caller cannot take that back.
func (f *Feed) Withdraw() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.shown && !f.listener.NoReset {
		f.add(Event{Kind: Reset})
	}
	return !f.shown
}

// Flush returns once everything queued so far has been delivered, so that a
// slow caller holds the backend up instead of filling our memory.
func (f *Feed) Flush() {
	if f.listener.Deliver == nil {
		return
	}
	f.delivering.Lock()
	defer f.delivering.Unlock()
	f.mu.Lock()
	events := f.queue
	f.queue, f.delivered = f.delivered[:0], events
	f.mu.Unlock()
	for _, event := range events {
		f.listener.Deliver(event)
	}
}

// Send is Queue and Flush.
func (f *Feed) Send(event Event) {
	f.Queue(event)
	f.Flush()
}

// Notify is QueueNotices and Flush.
func (f *Feed) Notify(notices ...string) {
	f.QueueNotices(notices...)
	f.Flush()
}

// Notices returns the notices so far.
func (f *Feed) Notices() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.notices)
}

// Close delivers what is queued. The listener is not called after it returns.
func (f *Feed) Close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	f.Flush()
}

// HasListener reports whether anyone gets the events.
func (f *Feed) HasListener() bool { return f.listener.Deliver != nil }
