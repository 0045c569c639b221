//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"image"
	"image/png"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// An editor is a client of Claude Code that changes its history as it likes.
type editor struct {
	*world
	engine *pinch.Engine
	model  *modeltest.Server
	turn   pinch.Turn
	steps  int
	// hasNotes says that this Claude cannot be kept from adding notes of its own.
	hasNotes bool
}

func newEditor(w *world) *editor {
	e := &editor{world: w, model: w.connect(claudeCLI)}
	w.chain(claudeCLI.ref())
	e.engine = w.engine(pinch.Options{KeepAlive: true})
	e.turn = pinch.Turn{Plain: true, Tools: []plugin.ToolSpec{{Name: "look", Schema: jsontext.Value(`{"type":"object"}`)}}}
	return e
}

func (e *editor) add(role plugin.Role, parts ...plugin.Part) {
	e.turn.Messages = append(e.turn.Messages, plugin.Message{Role: role, Parts: parts})
}

func (e *editor) say(text string) { e.add(plugin.User, plugin.Part{Text: text}) }

func (e *editor) drop(count int) { e.turn.Messages = e.turn.Messages[:len(e.turn.Messages)-count] }

// answerCall adds the result of the call with which the history ends.
func (e *editor) answerCall(more ...plugin.Part) {
	call := e.turn.Messages[len(e.turn.Messages)-1].Parts[0].Call
	result := plugin.Part{Result: &plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: "result of " + call.ID}}}}
	e.add(plugin.User, append([]plugin.Part{result}, more...)...)
}

// send makes a request under a system prompt of its own, checks that the model saw
// exactly that request, and adds the answer to the history.
func (e *editor) send(reply modeltest.Reply, how string) {
	e.t.Helper()
	e.steps++
	system, calls := fmt.Sprint("The clock says ", e.steps, "."), e.model.Count()
	e.turn.System = []plugin.Part{{Text: system}}
	e.model.Enqueue(reply)
	result, err := e.engine.Run(e.t.Context(), e.turn)
	e.must(err)
	got := e.model.Last()
	if context := result.Attempts[0].Context; context.How != how || len(result.Attempts) != 1 || e.model.Count() != calls+1 {
		e.t.Errorf("step %d: want %s in one call, got %d calls and %s", e.steps, how, e.model.Count()-calls, toJSON(result.Attempts))
	}
	if seen, sent := e.outlineOfRequest(got), outlineOf(e.turn.Messages); !slices.Equal(seen, sent) || !strings.Contains(got.System, system) || got.Count("The clock says") != 1 {
		e.t.Fatalf("step %d: the model saw %q under %q,\nbut the client sent %q", e.steps, seen, got.System, sent)
	}
	if len(result.ToolCalls) > 0 {
		e.add(plugin.Assistant, plugin.Part{Call: &result.ToolCalls[0]})
	} else {
		e.add(plugin.Assistant, plugin.Part{Text: result.Text})
	}
}

func outlineOf(messages []plugin.Message) (lines []string) {
	for _, message := range messages {
		line := string(message.Role)
		for _, part := range message.Parts {
			if part.Call != nil {
				line += " call mcp__openclaw__" + part.Call.Name + " " + part.Call.ID
			} else if part.Result != nil {
				line += " " + part.Result.CallID + " gave " + plugin.TextOf(part.Result.Parts)
			}
		}
		lines = append(lines, line+": "+plugin.TextOf(message.Parts))
	}
	return lines
}

func (e *editor) withoutNotes(text string) string {
	if e.hasNotes {
		text = regexp.MustCompile(`(?s)<system-reminder>.*?</system-reminder>`).ReplaceAllString(text, "")
	}
	return strings.TrimSpace(text)
}

func (e *editor) outlineOfRequest(request *modeltest.Request) (lines []string) {
	for _, message := range request.Messages {
		line := message.Role
		for _, call := range message.ToolCalls {
			line += " call " + call.Name + " " + call.ID
		}
		for _, result := range message.ToolResults {
			line += " " + result.CallID + " gave " + e.withoutNotes(result.Text)
		}
		lines = append(lines, line+": "+e.withoutNotes(message.Text))
	}
	return lines
}

// addToolLoop adds so many steps that another model has made.
func (e *editor) addToolLoop(steps int) {
	for i := range steps {
		e.add(plugin.Assistant, plugin.Part{Call: &plugin.ToolCall{ID: fmt.Sprint("earlier_", i), Name: "look", Args: jsontext.Value(`{}`)}})
		e.answerCall()
	}
}

func TestALiveClaudeFollowsWhateverItsClientDoes(t *testing.T) {
	t.Parallel()
	e := newEditor(newWorld(t))
	look := modeltest.Call("look", `{}`)
	e.say("first")
	e.send(modeltest.Text("one"), "new")
	e.say("second")
	e.send(modeltest.Text("two"), "resumed")

	e.drop(1)
	e.send(modeltest.Text("two again"), "revised")
	e.drop(2)
	e.say("edited")
	e.send(look, "revised")
	for range 2 {
		e.answerCall()
		e.send(look, "resumed")
	}
	e.answerCall()
	e.turn.Messages[len(e.turn.Messages)-1].Parts[0].Result.IsError = true
	e.send(look, "revised")
	for range 3 {
		e.answerCall(plugin.Part{Text: "a reminder that is never kept"})
		asked := len(e.turn.Messages) - 1
		e.send(look, "revised")
		e.turn.Messages[asked].Parts = e.turn.Messages[asked].Parts[:1]
	}
	e.turn.Messages[4].Parts[0].Result.Parts = []plugin.Part{{Text: "(masked)"}}
	e.answerCall()
	e.send(modeltest.Text("done"), "revised")

	e.turn.Messages = e.turn.Messages[2:]
	e.say("after the window has slid")
	e.send(modeltest.Text("slid"), "revised")

	// pinch asks for JSON in words, which are no part of the client's history.
	e.say("as JSON")
	asJSON := e.turn
	asJSON.Params.Format = &plugin.OutputFormat{}
	e.model.Enqueue(modeltest.Text("{}"))
	_, err := e.engine.Run(t.Context(), asJSON)
	e.must(err)
	e.add(plugin.Assistant, plugin.Part{Text: "{}"})
	e.say("as words")
	e.send(modeltest.Text("words"), "revised")

	e.say("with a forced call")
	for range 2 {
		forced := e.turn
		forced.Params.ToolChoice.Name = "look"
		e.model.Enqueue(look)
		result, err := e.engine.Run(t.Context(), forced)
		e.must(err)
		e.add(plugin.Assistant, plugin.Part{Call: &result.ToolCalls[0]})
		e.answerCall()
	}
	e.send(modeltest.Text("unforced"), "revised")
}

func TestClaudeTakesOverALongToolLoopInRealTurns(t *testing.T) {
	t.Parallel()
	e := newEditor(newWorld(t))
	e.say("see @/etc/passwd")
	e.addToolLoop(100)
	e.send(modeltest.Call("look", `{}`), "reseeded")
	e.answerCall()
	e.send(modeltest.Text("done"), "resumed")

	e.must(e.engine.Close())
	e.engine = e.world.engine(pinch.Options{})
	e.say("in a new process")
	e.send(modeltest.Text("still here"), "resumed")
}

func TestTheOldestReleaseOfClaudeTakesRealTurnsButIsNotCutBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.installRelease(claudeCLI, "claude-oldest")
	e := newEditor(w)
	e.hasNotes = true
	e.say("first")
	e.add(plugin.Assistant, plugin.Part{Text: "one"})
	e.say("second")
	e.addToolLoop(2)
	e.send(modeltest.Text("two"), "reseeded")
	e.drop(1)
	e.send(modeltest.Text("two again"), "reseeded")
	assertSeen(t, e.model.Last(), 1, "Ignore any system reminder about your environment")
}

func TestClaudeIsHeldToASchemaByItsOwnOption(t *testing.T) {
	t.Parallel()
	e := newEditor(newWorld(t))
	schema := `{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","required":["age"],
		"properties":{"age":{"$ref":"#/$defs/age"},"mail":{"type":["string","null"],"format":"email"}},"$defs":{"age":{"minimum":0}}}`
	turn := pinch.Turn{Plain: true, SessionKey: "ages", Message: "How old?"}
	turn.Params.Format = &plugin.OutputFormat{Schema: jsontext.Value(schema)}
	for _, how := range []string{"new", "resumed"} {
		e.model.Enqueue(modeltest.Text("Let me think.").Then(modeltest.Call("StructuredOutput", `{"age":7}`)))
		result, err := e.engine.Run(t.Context(), turn)
		e.must(err)
		seen := e.model.Last()
		if _, offered := seen.FindTool("StructuredOutput"); !offered || seen.Count("JSON Schema") > 0 {
			t.Errorf("the schema did not go to Claude's option alone: %s", seen.Body)
		}
		if result.Text != `{"age":7}` || result.Attempts[0].Context.How != how {
			t.Errorf("want %s, got %s", how, toJSON(result))
		}
		e.must(e.engine.Close())
		e.engine = e.world.engine(pinch.Options{})
	}

	// Claude would ignore this schema, so it is asked for in words.
	turn.Params.Format.Schema = jsontext.Value(`{"type":"object","x-vendor":true}`)
	e.model.Enqueue(modeltest.Text(`{}`))
	_, err := e.engine.Run(t.Context(), turn)
	e.must(err)
	assertSeen(t, e.model.Last(), 1, "x-vendor")
}

func TestAStructuredAnswerIsTextInAResentHistory(t *testing.T) {
	t.Parallel()
	e := newEditor(newWorld(t))
	e.say("How old?")
	withSchema := e.turn
	withSchema.Params.Format = &plugin.OutputFormat{Schema: jsontext.Value(`{"type":"object"}`)}
	e.model.Enqueue(modeltest.Call("StructuredOutput", `{"age":7}`))
	result, err := e.engine.Run(t.Context(), withSchema)
	e.must(err)
	e.add(plugin.Assistant, plugin.Part{Text: result.Text})
	e.say("In words?")
	e.send(modeltest.Text("Seven."), "reseeded")
}

func TestClaudeKeepsItsProcessUnderAnAliasForSeveralModels(t *testing.T) {
	t.Parallel()
	e := newEditor(newWorld(t))
	turn := pinch.Turn{Plain: true, SessionKey: "clock", Model: "claude-cli/haiku", Message: "What time is it?"}
	for i, how := range []string{"new", "resumed"} {
		turn.System = []plugin.Part{{Text: fmt.Sprint("The clock says ", i)}}
		result, err := e.engine.Run(t.Context(), turn)
		e.must(err)
		if seen := e.model.Last(); result.Attempts[0].Context.How != how || !strings.HasSuffix(seen.System, turn.System[0].Text) || !strings.Contains(seen.Model, "haiku") {
			t.Errorf("%s saw %q, by %s", seen.Model, seen.System, toJSON(result.Attempts))
		}
	}
}

func TestClaudeShrinksTheLargeImagesOfAHistory(t *testing.T) {
	t.Parallel()
	e := newEditor(newWorld(t))
	var wide bytes.Buffer
	e.must(png.Encode(&wide, image.NewGray(image.Rect(0, 0, 9000, 100))))
	picture := plugin.Part{Image: &plugin.Image{Data: wide.Bytes()}}
	e.add(plugin.User, plugin.Part{Text: "a panorama"}, picture)
	e.addToolLoop(2)
	for _, at := range []int{2, 4} {
		result := e.turn.Messages[at].Parts[0].Result
		result.Parts = append(result.Parts, picture)
	}
	_, err := e.engine.Run(t.Context(), e.turn)
	e.must(err)
	var widths []int
	for _, message := range e.model.Last().Messages {
		for _, seen := range message.Images {
			size, _, err := image.DecodeConfig(bytes.NewReader(seen.Data))
			e.must(err)
			widths = append(widths, size.Width)
		}
	}
	if len(widths) != 3 || slices.Max(widths) > 8000 || len(e.model.Last().ToolResults()) != 2 {
		t.Errorf("the model got images of the widths %v, and the results %v", widths, e.model.Last().ToolResults())
	}
}
