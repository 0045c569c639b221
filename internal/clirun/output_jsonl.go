package clirun

import (
	"cmp"
	"strings"

	"example.com/pinch/plugin"
)

// An eventReader follows one turn in jsonl output that has no dialect.
type eventReader struct {
	child  plugin.Child
	host   plugin.Host
	layout layout

	sessionID, fallbackSessionID string
	tally                        usageTally
	// failure is the last error, until text shows that the CLI got over it.
	failure *plugin.Failure
	// answered says that some response has ended with text, and writing that the
	// current one has text.
	answered, writing bool
	sawEvent          bool
	// stray is the start of the last line that was no event, and endsStray says
	// that no event has followed it.
	stray     string
	endsStray bool
}

// readJSONL streams the text of each event that has some.
func readJSONL(child plugin.Child, host plugin.Host, l layout) (plugin.Reply, error) {
	e := &eventReader{child: child, host: host, layout: l}
	e.tally.adds = l.hasUsagePaths() || len(l.paths.UsageWhen) > 0
	err := eachLine(child, e.readLine)
	if err == nil {
		err = e.verdict()
	}
	return plugin.Reply{SessionID: cmp.Or(e.sessionID, e.fallbackSessionID), Usage: e.tally.total}, err
}

func (e *eventReader) readLine(line []byte) {
	r, isEvent := parseRecord(line)
	if isEvent {
		e.sawEvent, e.endsStray = true, false
		e.readEvent(r)
	} else if start := strings.TrimSpace(stripEscapes(string(line[:min(len(line), 200)]))); start != "" {
		e.stray, e.endsStray = start, true
		if failure := retryInLine(e.layout.retryLine, string(line)); failure != nil && !e.writing {
			e.host.Emit(plugin.Event{Kind: plugin.Retrying, Failure: failure})
		}
	}
}

func (e *eventReader) readEvent(r record) {
	l := e.layout
	if id := l.sessionID(r); id != "" && id != e.sessionID {
		e.sessionID = id
		e.host.Emit(plugin.Event{Kind: plugin.SessionOpened, Text: id})
	}
	e.fallbackSessionID = cmp.Or(l.fallbackSessionID(r), e.fallbackSessionID)
	usage := l.usage(r)
	e.tally.note(r, usage)

	if cause := l.retry(r, e.failure); cause != nil {
		e.failure, e.writing = cause, false
		e.host.Emit(plugin.Event{Kind: plugin.Retrying, Failure: cause})
		return
	}
	if failure := l.failure(r); failure != nil {
		e.failure = failure
		return
	}
	thinking, text := l.thinking(r), l.piece(r)
	if size := len(thinking) + len(text); size > 0 && l.paths.TextIsDelta {
		e.child.CountAsDelta(size)
	}
	if thinking != "" {
		e.host.Emit(plugin.Event{Kind: plugin.ThinkingDelta, Text: thinking})
	}
	if text != "" {
		e.addText(text)
	}
	if l.endsResponse(r) && e.failure == nil {
		e.endResponse(usage)
	}
}

func (e *eventReader) addText(text string) {
	isDelta := e.layout.paths.TextIsDelta
	if e.writing && isDelta && e.failure != nil {
		// The response broke off, so this is the start of another.
		e.host.Emit(plugin.Event{Kind: plugin.Retrying})
		e.host.Emit(plugin.Event{Kind: plugin.Noticed, Text: "the CLI began its answer again after an error: " + e.failure.Message})
	}
	if e.writing && !isDelta {
		text = "\n" + text
	}
	emitText(e.host, text)
	e.writing, e.failure = true, nil
}

// endResponse makes the text so far final, so that a later retry keeps it.
func (e *eventReader) endResponse(usage plugin.Usage) {
	// A response that only calls tools has shown no sign of its start.
	e.host.Emit(plugin.Event{Kind: plugin.StepStarted})
	e.host.Emit(plugin.Event{Kind: plugin.StepEnded, Usage: usage})
	e.answered, e.writing = e.answered || e.writing, false
}

// verdict returns why the output, now that it has ended, is no answer.
func (e *eventReader) verdict() error {
	if e.failure != nil {
		return e.failure
	}
	hasText := e.answered || e.writing
	if err := exitFailure(e.child, e.layout, e.stray, hasText || !e.sawEvent && e.stray != ""); err != nil {
		return err
	}
	switch {
	case e.endsStray && strings.HasPrefix(e.stray, `{"`):
		return unreadable("its output broke off in the middle of an event")
	case hasText || e.stray == "":
		return nil
	}
	failure := classifyWords(e.stray)
	switch {
	case failure.Reason != plugin.Unknown, strings.Contains(strings.ToLower(e.stray), "error"):
		return failure
	case !e.sawEvent:
		return unreadable("printed no JSON events, but: " + e.stray)
	}
	return nil
}
