package openairesponses

import (
	"encoding/json/jsontext"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/plugin"
)

// A response does not echo the instructions and tools, which the caller has
// and a stream would repeat three times.
type response struct {
	ID                string          `json:"id"`
	Object            string          `json:"object"`
	CreatedAt         int64           `json:"created_at"`
	Status            string          `json:"status"`
	Model             string          `json:"model"`
	Output            []item          `json:"output"`
	Error             *openai.Problem `json:"error"`
	Incomplete        *incomplete     `json:"incomplete_details"`
	Instructions      *string         `json:"instructions"`
	Metadata          struct{}        `json:"metadata"`
	ParallelToolCalls bool            `json:"parallel_tool_calls"`
	Store             bool            `json:"store"`
	Temperature       *float64        `json:"temperature"`
	TopP              *float64        `json:"top_p"`
	ToolChoice        any             `json:"tool_choice"`
	Tools             []tool          `json:"tools"`
	Usage             *usage          `json:"usage"`
}

type event struct {
	Type         string          `json:"type"`
	Sequence     int             `json:"sequence_number"`
	Response     *response       `json:"response,omitzero"`
	ItemID       string          `json:"item_id,omitzero"`
	OutputIndex  *int            `json:"output_index,omitzero"`
	ContentIndex *int            `json:"content_index,omitzero"`
	SummaryIndex *int            `json:"summary_index,omitzero"`
	Item         *item           `json:"item,omitzero"`
	Part         *part           `json:"part,omitzero"`
	Delta        string          `json:"delta,omitzero"`
	Text         *string         `json:"text,omitzero"`
	Name         string          `json:"name,omitzero"`
	Arguments    string          `json:"arguments,omitzero"`
	Input        *string         `json:"input,omitzero"`
	Logprobs     []any           `json:"logprobs,omitzero"`
	Code         string          `json:"code,omitzero"`
	Message      string          `json:"message,omitzero"`
	Param        jsontext.Value  `json:"param,omitzero"`
	Error        *openai.Problem `json:"error,omitzero"`
}

type responder struct {
	response
	events  *wire.Events
	origins map[string]origin

	sequence int
	// open is the item in progress, and text is its text or arguments so far.
	open *item
	// held is a call in progress whose item cannot be made before its arguments are whole.
	held *plugin.ToolCall
	text strings.Builder
}

func (r *responder) SetModel(model string) { r.Model = model }

func (r *responder) add(e event) {
	e.Sequence = r.sequence
	r.sequence++
	r.events.Add(e.Type, &e)
}

// addToItem places an event in the item that is being written.
func (r *responder) addToItem(i *item, e event) {
	e.ItemID, e.OutputIndex = i.ID, new(len(r.Output))
	switch i.Type {
	case "message":
		e.ContentIndex = new(0)
	case "reasoning":
		e.SummaryIndex = new(0)
	}
	r.add(e)
}

func (r *responder) create() {
	if r.sequence == 0 {
		r.Status = "in_progress"
		r.add(event{Type: "response.created", Response: &r.response})
		r.add(event{Type: "response.in_progress", Response: &r.response})
	}
}

func (r *responder) begin(i *item) {
	r.create()
	r.closeOpen()
	r.add(event{Type: "response.output_item.added", OutputIndex: new(len(r.Output)), Item: i})
}

func (r *responder) end(i item) {
	r.add(event{Type: "response.output_item.done", OutputIndex: new(len(r.Output)), Item: &i})
	r.Output = append(r.Output, i)
}

func (r *responder) closeOpen() {
	open, held, text := r.open, r.held, r.text.String()
	r.open, r.held = nil, nil
	r.text.Reset()
	switch {
	case held != nil:
		r.addHeld(*held, text)
	case open != nil && open.Type == "function_call":
		r.endFunctionCall(*open, text)
	case open != nil:
		r.endText(*open, text)
	}
}

func (r *responder) endText(done item, text string) {
	if done.Type == "message" {
		done.Status, done.Content.List = "completed", []part{outputText(text)}
		r.addToItem(&done, event{Type: "response.output_text.done", Text: &text, Logprobs: []any{}})
		r.addToItem(&done, event{Type: "response.content_part.done", Part: &done.Content.List[0]})
	} else {
		done.Summary = summaryOf(text)
	}
	if done.Type != "message" && text != "" {
		r.addToItem(&done, event{Type: "response.reasoning_summary_text.done", Text: &text})
		r.addToItem(&done, event{Type: "response.reasoning_summary_part.done", Part: &done.Summary[0]})
	}
	r.end(done)
}

func outputText(text string) part {
	return part{Type: "output_text", Text: &text, Annotations: []any{}, Logprobs: []any{}}
}

func messageItem(status string, parts []part) item {
	return item{Type: "message", ID: wire.NewID("msg_"), Status: status, Role: "assistant", Content: wire.Content[part]{List: parts}}
}

func reasoningItem(text string) item {
	return item{Type: "reasoning", ID: wire.NewID("rs_"), Summary: summaryOf(text)}
}

// encrypted leaves OpenAI's own reasoning intact.
func encrypted(block plugin.Thinking) string {
	if block.Issuer == API && block.Signature != "" {
		return block.Signature
	}
	return wire.Seal(block)
}

func (r *responder) Text(text string) {
	if r.open == nil || r.open.Type != "message" {
		message := messageItem("in_progress", []part{})
		r.begin(&message)
		r.open = &message
		r.addToItem(r.open, event{Type: "response.content_part.added", Part: new(outputText(""))})
	}
	if text != "" {
		r.text.WriteString(text)
		r.addToItem(r.open, event{Type: "response.output_text.delta", Delta: text, Logprobs: []any{}})
	}
}

func (r *responder) Thinking(text string) {
	if r.open == nil || r.open.Type != "reasoning" {
		reasoning := reasoningItem("")
		r.begin(&reasoning)
		r.open = &reasoning
	}
	if text == "" {
		return
	}
	if r.text.Len() == 0 {
		r.addToItem(r.open, event{Type: "response.reasoning_summary_part.added", Part: &part{Type: "summary_text", Text: new("")}})
	}
	r.text.WriteString(text)
	r.addToItem(r.open, event{Type: "response.reasoning_summary_text.delta", Delta: text})
}

func (r *responder) ThinkingEnd(block plugin.Thinking) {
	if r.open == nil || r.open.Type != "reasoning" {
		r.Thinking(block.Text)
	}
	r.open.Encrypted = encrypted(block)
	r.closeOpen()
}

func (r *responder) StartCall(call plugin.ToolCall) {
	begun := callItem(&call, r.origins[call.Name])
	if begun.Type != "function_call" {
		r.closeOpen()
		r.held = &call
		return
	}
	begun.Status, begun.Arguments = "in_progress", ""
	r.begin(&begun)
	r.open = &begun
}

func (r *responder) Arguments(text string) {
	r.text.WriteString(text)
	if r.open != nil {
		r.addToItem(r.open, event{Type: "response.function_call_arguments.delta", Delta: text})
	}
}

func (r *responder) endFunctionCall(done item, arguments string) {
	done.Status, done.Arguments = "incomplete", arguments
	if _, whole := wire.ParseArgs(arguments); whole && arguments != "" {
		done.Status = "completed"
		r.addToItem(&done, event{Type: "response.function_call_arguments.done", Name: done.Name, Arguments: arguments})
	}
	r.end(done)
}

// addHeld leaves out a call that was cut short, which the caller has not heard of.
func (r *responder) addHeld(call plugin.ToolCall, arguments string) {
	var whole bool
	call.Args, whole = wire.ParseArgs(arguments)
	if !whole || arguments == "" {
		return
	}
	done := callItem(&call, r.origins[call.Name])
	begun := done
	begun.Status = "in_progress"
	if done.Input != nil {
		begun.Input = new("")
	}
	r.begin(&begun)
	if input := wire.ValueOf(done.Input); input != "" {
		r.addToItem(&done, event{Type: "response.custom_tool_call_input.delta", Delta: input})
		r.addToItem(&done, event{Type: "response.custom_tool_call_input.done", Input: done.Input})
	}
	r.end(done)
}

func (r *responder) Finish(answer wire.Answer) {
	if answer.Text == "" && len(answer.Calls) == 0 {
		r.Text("")
	}
	r.closeOpen()
	r.settle(answer)
	r.add(event{Type: "response." + r.Status, Response: &r.response})
}

func (r *responder) settle(answer wire.Answer) {
	r.Status = "completed"
	switch answer.Stop {
	case plugin.StopLength:
		r.Status, r.Incomplete = "incomplete", &incomplete{Reason: "max_output_tokens"}
	case plugin.StopRefusal:
		r.Status, r.Incomplete = "incomplete", &incomplete{Reason: "content_filter"}
	}
	u := answer.Usage
	r.Usage = &usage{
		Input: u.Total() - u.Output, Output: u.Output, Total: u.Total(),
		InputDetails: openai.InputDetails{Cached: u.CacheRead, CacheWrite: u.CacheWrite},
	}
}

// Fail sends both of the API's signs. OpenAI's libraries raise an error only
// for an error object, and Codex reads only the failed response.
func (r *responder) Fail(e wire.Error) {
	problem := openai.ProblemOf(e)
	if e.Reason == plugin.Refused {
		// This is a failed response's code for a refusal. Codex retries after any other.
		problem.Code = "invalid_prompt"
	}
	r.add(event{Type: "error", Code: problem.Code, Message: problem.Message, Param: jsontext.Value("null"), Error: &problem})
	r.Status, r.Error = "failed", &problem
	r.add(event{Type: "response.failed", Response: &r.response})
}

// Ping sends an event, since Codex's idle timer does not count comments.
func (r *responder) Ping() {
	r.create()
	r.add(event{Type: "keepalive"})
}

func (r *responder) Whole(answer wire.Answer) any {
	for _, block := range answer.Reasoning {
		reasoning := reasoningItem(block.Text)
		reasoning.Encrypted = encrypted(block)
		r.Output = append(r.Output, reasoning)
	}
	if answer.Text != "" || len(answer.Calls) == 0 {
		r.Output = append(r.Output, messageItem("completed", []part{outputText(answer.Text)}))
	}
	for _, call := range answer.Calls {
		r.Output = append(r.Output, callItem(&call, r.origins[call.Name]))
	}
	r.settle(answer)
	return &r.response
}
