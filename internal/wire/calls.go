package wire

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

// A DraftCall is a tool call whose arguments are still arriving.
type DraftCall struct {
	// ID is the server's, which may be empty or another call's too.
	ID, Name, Signature string
	Args                []byte

	// reportedID is the id in our events, and reported how much of Args they have had.
	reportedID string
	reported   int
}

// Drafts are the calls of one response. The zero value has none.
type Drafts struct {
	calls []*DraftCall
	used  map[string]bool
}

// Add starts a call.
func (d *Drafts) Add(id, name string) *DraftCall {
	call := &DraftCall{ID: id, Name: name}
	d.calls = append(d.calls, call)
	return call
}

// Write adds a piece, which may be empty, to a call's arguments, and reports it
// once the call has a name.
func (d *Drafts) Write(call *DraftCall, piece string, emit func(plugin.Event)) {
	call.Args = append(call.Args, piece...)
	if call.Name == "" {
		return
	}
	event := plugin.Event{Kind: plugin.ToolCallDelta, Call: &plugin.ToolCall{ID: d.idOf(call), Name: call.Name}}
	// What is no object, such as null, will be replaced or refused.
	if call.reported > 0 || bytes.HasPrefix(bytes.TrimSpace(call.Args), []byte("{")) {
		event.Text, call.reported = string(call.Args[call.reported:]), len(call.Args)
	}
	emit(event)
}

func (d *Drafts) idOf(call *DraftCall) string {
	if call.reportedID != "" {
		return call.reportedID
	}
	if d.used == nil {
		d.used = map[string]bool{"": true}
	}
	call.reportedID = call.ID
	if d.used[call.ID] {
		call.reportedID = NewID("call_")
	}
	d.used[call.reportedID] = true
	return call.reportedID
}

// Conclude reports the calls of a finished answer, and completes its reply.
// A call that the token limit cut short is dropped: it must never run.
func (d *Drafts) Conclude(reply plugin.Reply, emit func(plugin.Event)) (plugin.Reply, error) {
	reply.ContextTokens = reply.Usage.Total()
	var calls []*plugin.ToolCall
	cut := reply.Stop == plugin.StopLength || reply.Stop == plugin.StopRefusal
	for i, draft := range d.calls {
		args, ok := ParseArgs(string(draft.Args))
		if cut && i == len(d.calls)-1 && (!ok || len(draft.Args) == 0) {
			break
		}
		if !ok || draft.Name == "" {
			return reply, &plugin.Failure{
				Reason:  plugin.Format,
				Message: fmt.Sprintf("the model's call of the tool %.80q lacks a name or a JSON object of arguments", draft.Name),
			}
		}
		calls = append(calls, &plugin.ToolCall{ID: d.idOf(draft), Name: draft.Name, Args: args, Signature: draft.Signature})
	}
	for _, call := range calls {
		emit(plugin.Event{Kind: plugin.ToolCalled, Call: call})
	}
	// Compatible servers often report an ordinary end after a call.
	switch {
	case cut:
	case len(calls) > 0:
		reply.Stop = plugin.StopToolUse
	case reply.Stop != plugin.StopSequence:
		reply.Stop = plugin.StopEnd
	}
	return reply, nil
}

// A CallWriter puts tool calls into a caller's stream, one after another.
type CallWriter interface {
	// StartCall begins a call, whose Args it does not read.
	StartCall(call plugin.ToolCall)
	// Arguments continues the call that was begun last.
	Arguments(delta string)
}

// A CallStream sees to it that a caller gets each call once: in pieces while the
// model writes it, or else at the end.
type CallStream struct {
	To CallWriter

	begun []string
	// written is the arguments so far of the last call.
	written strings.Builder
}

// Write passes on a piece of a call. One call's pieces must come together.
func (s *CallStream) Write(call plugin.ToolCall, piece string) {
	if !s.isLast(call) {
		if len(s.begun) > 0 && s.written.Len() == 0 {
			s.To.Arguments("{}")
		}
		s.begun = append(s.begun, call.ID)
		s.written.Reset()
		s.To.StartCall(call)
	}
	if piece != "" {
		s.written.WriteString(piece)
		s.To.Arguments(piece)
	}
}

// Complete passes on what the caller still lacks of an answer's calls. One that
// was begun and is not among them was cut short, and stays so.
func (s *CallStream) Complete(calls []plugin.ToolCall) {
	streamed := s.begun
	if i := slices.IndexFunc(calls, s.isLast); i >= 0 {
		if rest, ok := strings.CutPrefix(string(Args(&calls[i])), s.written.String()); ok {
			s.Write(calls[i], rest)
		}
	}
	for _, call := range calls {
		if !slices.Contains(streamed, call.ID) {
			s.To.StartCall(call)
			s.To.Arguments(string(Args(&call)))
		}
	}
}

func (s *CallStream) isLast(call plugin.ToolCall) bool {
	return len(s.begun) > 0 && s.begun[len(s.begun)-1] == call.ID
}
