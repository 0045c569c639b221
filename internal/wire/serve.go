package wire

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"

	"example.com/pinch/internal/wire/sse"
	"example.com/pinch/plugin"
)

// Limits on a caller's JSON. A value of three bytes can decode to hundreds.
const (
	maxDepth  = 128
	maxValues = 1_000_000
	// MaxObjects bounds the objects and nulls in a body. Each may become a struct
	// that is a hundred times as large as its JSON.
	MaxObjects = 200_000
)

var (
	errTooDeep        = errors.New("the body's JSON is nested past the limit of 128 levels")
	errTooManyObjects = errors.New("the body's JSON is past the limit of 200,000 objects; send less history")
	errTooMany        = errors.New("the body's JSON is past the limit of 1,000,000 values; send less history")
)

// An Exchange is a caller's request, decoded, and the means to answer it.
type Exchange struct {
	plugin.Request
	Stream bool
	// HideThinking says that the caller must be sent no reasoning.
	HideThinking bool
	// User is the caller's name for its end user.
	User string
	// Ignored names what the request asked for and no backend will be told.
	Ignored []string
	// Respond returns the writer of the answer.
	Respond func(events *Events) Responder

	droppedTool bool
	toolIndex   map[string]int
}

// A Responder writes one answer in a protocol's shape: as a stream, through
// its [Events], or whole. Until a Ping, it adds no event before it has something to show.
type Responder interface {
	// SetModel names the model in what is written from now on.
	SetModel(model string)
	Text(delta string)
	Thinking(delta string)
	// ThinkingEnd closes a reasoning block, which may have had no deltas.
	ThinkingEnd(block plugin.Thinking)
	CallWriter
	// Finish ends a stream that has been given all its text and calls.
	Finish(Answer)
	// Fail ends a stream that has begun.
	Fail(Error)
	// Ping adds what the protocol's clients take as a sign of life. It may come first.
	Ping()
	// Whole returns the body for a caller that does not stream.
	Whole(Answer) any
}

// An Answer is a finished turn.
type Answer struct {
	Text      string
	Reasoning []plugin.Thinking
	Calls     []plugin.ToolCall
	Stop      plugin.StopReason
	StopText  string
	Usage     plugin.Usage
}

// An Error is a refusal or a failure, before it is given a protocol's shape.
type Error struct {
	Status int
	// Reason is set if a backend failed, or for an unknown model.
	Reason  plugin.Reason
	Message string
}

// Events gathers the events of a stream until they are sent.
type Events struct {
	// Pending is what has not been sent. Its owner empties it.
	Pending []byte
	// Err is the first failure to encode an event.
	Err error
}

// Add encodes an event. The name may be empty.
func (e *Events) Add(name string, value any) {
	data, err := plugin.EncodeJSON(value)
	if err != nil {
		e.Err = errors.Join(e.Err, err)
		return
	}
	e.Pending = sse.Append(e.Pending, name, data)
}

// Say adds parts to the conversation. Those of one role join one message.
func (x *Exchange) Say(role plugin.Role, parts ...plugin.Part) {
	x.Messages = appendParts(x.Messages, role, parts)
}

// Instruct adds a system message. One that comes after the conversation has
// begun keeps its place, so that the system prompt stays the same.
func (x *Exchange) Instruct(parts []plugin.Part) error {
	for _, part := range parts {
		switch {
		case !part.IsText():
			return errors.New("a system message can hold only text")
		case IsBlank(part.Text):
		case len(x.Messages) == 0:
			x.System = append(x.System, part)
		default:
			part.Text = "<system-reminder>\n" + part.Text + "\n</system-reminder>"
			x.Say(plugin.User, part)
		}
	}
	return nil
}

// CacheAll puts a caller's marker for the whole request, if any, on its last part.
func (x *Exchange) CacheAll(control *CacheControl) {
	if len(x.Messages) == 0 {
		return
	}
	if parts := x.Messages[len(x.Messages)-1].Parts; len(parts) > 0 && control != nil {
		parts[len(parts)-1].Cache = control.Marker()
	}
}

// Offer adds a tool, or replaces the one of the same name.
func (x *Exchange) Offer(tool plugin.ToolSpec) error {
	if tool.Name == "" {
		return errors.New("every tool needs a name")
	}
	tool.Schema = Schema(tool)
	if i, ok := x.toolIndex[tool.Name]; ok {
		if earlier := x.Tools[i]; earlier.Description != tool.Description || !slices.Equal(earlier.Schema, tool.Schema) {
			x.Ignore("duplicate_tools." + tool.Name)
		}
		x.Tools[i] = tool
		return nil
	}
	if x.toolIndex == nil {
		x.toolIndex = map[string]int{}
	}
	x.toolIndex[tool.Name] = len(x.Tools)
	x.Tools = append(x.Tools, tool)
	return nil
}

// Ignore notes something that is left out. The list fits in a header.
func (x *Exchange) Ignore(name string) {
	const mostNames, longestName = 32, 64
	name = name[:min(len(name), longestName)]
	if len(x.Ignored) < mostNames && !slices.Contains(x.Ignored, name) {
		x.Ignored = append(x.Ignored, name)
	}
}

// IgnoreTool notes a tool that only the vendor's own service has.
func (x *Exchange) IgnoreTool(kind string) {
	x.droppedTool = true
	x.Ignore("tools." + kind)
}

// LeaveOut returns what stands in a tool's result for content that no backend takes.
func (x *Exchange) LeaveOut(kind string) []plugin.Part {
	x.Ignore("content." + kind)
	return []plugin.Part{{Text: fmt.Sprintf("(Content of type %.40q was left out: only text and images can be passed on.)", kind)}}
}

// Check refuses a decoded request that cannot be answered as it was meant.
func (x *Exchange) Check() error {
	chosen := func(tool plugin.ToolSpec) bool { return tool.Name == x.ToolChoice.Name }
	switch {
	case len(x.Messages) == 0:
		return errors.New("the request needs a user message")
	case x.MaxTokens < 0:
		return errors.New("the limit on output tokens cannot be negative")
	// Such a request is a search or the like, and an answer would be made up.
	case x.droppedTool && len(x.Tools) == 0:
		return errors.New("pinch has none of a vendor's built-in tools, such as web search; define the tool as a function and run it yourself")
	case x.ToolChoice.Name != "" && !slices.ContainsFunc(x.Tools, chosen):
		return fmt.Errorf("tool_choice names %.80q, which is not among the request's own tools", x.ToolChoice.Name)
	case x.ToolChoice.Required && len(x.Tools) == 0:
		return errors.New("tool_choice requires a call, but the request has no tools")
	}
	return nil
}

// DecodeBody reads a caller's JSON, which must have passed [CheckShape]. The value
// keeps no reference to body.
func DecodeBody(body []byte, into any) error {
	err := plugin.DecodeJSON(body, into)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the body is not valid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		if semantic.JSONPointer == "" {
			return errors.New("the body must be a JSON object")
		}
		return fmt.Errorf("the value at %.200s has the wrong type", semantic.JSONPointer)
	}
	return err
}

// CheckShape refuses a body that would take too much memory or stack to decode, and
// counts its objects and nulls. It leaps over strings, which are nearly all of a large body.
func CheckShape(body []byte) (objects int, err error) {
	for i, depth, values := 0, 0, 0; i < len(body); i++ {
		if body[i] == '{' || body[i] == 'n' {
			objects++
		}
		if objects > MaxObjects {
			return 0, errTooManyObjects
		}
		switch body[i] {
		case '{', '[':
			depth++
			if depth > maxDepth {
				return 0, errTooDeep
			}
		case '}', ']':
			depth--
		case ',':
			values++
			if values > maxValues {
				return 0, errTooMany
			}
		case '"':
			for escaped := true; escaped; {
				length := bytes.IndexByte(body[i+1:], '"')
				if length < 0 {
					// The decoder says where the string began.
					return objects, nil
				}
				i += 1 + length
				escaped = (i-len(bytes.TrimRight(body[:i], `\`)))%2 == 1
			}
		}
	}
	return objects, nil
}
