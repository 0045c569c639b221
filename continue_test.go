package pinch_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

const (
	firstHalf   = "A small orange fruit that is eaten whole is the kum"
	wholeAnswer = firstHalf + "quat, peel and all."
	secondHalf  = "that is eaten whole is the kumquat, peel and all."
)

func streamOf(message string, chain ...string) pinch.Turn {
	turn := turnOf(message, chain...)
	turn.NoReset = true
	return turn
}

func TestTheNextCandidateFinishesABrokenStream(t *testing.T) {
	t.Parallel()
	for _, fallback := range []string{"api/other", claude} {
		w := newWorld(t)
		next := map[string]*modeltest.Server{"api/other": w.api, claude: w.claude}[fallback]
		w.api.Enqueue(modeltest.Text(firstHalf).Then(modeltest.StreamError(529)))
		next.Enqueue(modeltest.Text(secondHalf))
		result := w.answer(streamOf("name a fruit", api, fallback))
		equal(t, "answer", result.Text, wholeAnswer)
		equal(t, "what the first wrote", result.Attempts[0].Wrote, len(firstHalf))
		seen(t, next, 1, "name a fruit", firstHalf)
		equal(t, "the last role that the fallback got", next.Last().Messages[len(next.Last().Messages)-1].Role, "user")

		transcript, err := w.engine().Transcript("", "main", 0)
		w.must(err)
		stored := transcript.Entries[1]
		equal(t, "stored", fmt.Sprint(stored.BegunBy, " ", stored.Model, " ", plugin.TextOf(stored.Parts)), "["+api+"] "+fallback+" "+wholeAnswer)
	}
}

func TestTheOnlyCandidateFinishesItsOwnStream(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Enqueue(modeltest.Reply{Thinking: "hm", Chunks: []string{firstHalf}}.Then(modeltest.Cut()), modeltest.Reply{Thinking: "again", Chunks: []string{wholeAnswer}})
	result := w.answer(streamOf("name a fruit", api))
	equal(t, "answer", result.Text, wholeAnswer)
	equal(t, "reasoning blocks", len(result.Reasoning), 1)
}

func TestTextsAreNeverJoinedWithoutTheirSeam(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Always(modeltest.Text(firstHalf).Then(modeltest.Cut()))
	w.claude.Always(modeltest.Text("Something else."))
	equal(t, "for a caller that can take text back", w.ask("one", api, claude).Text, "Something else.")

	w.set("models.providers.api.apiKey", "not-cooling")
	turn, shown := streamOf("two", api, claude), ""
	turn.OnEvent = func(event pinch.Event) {
		if event.Kind == pinch.Text {
			shown += event.Text
		}
	}
	contains(t, w.fail(turn).Error, "did not go on")
	equal(t, "shown", shown, firstHalf)
}

func TestAStreamOfJSONIsFinishedAndChecked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Enqueue(modeltest.Text(`{"fruit": "kum`).Then(modeltest.StreamError(529)), modeltest.Text(`{"fruit": "kumquat"}`))
	turn := streamOf("name a fruit", api, "api/other")
	turn.Plain, turn.Params.Format = true, &plugin.OutputFormat{}
	equal(t, "answer", w.answer(turn).Text, `{"fruit": "kumquat"}`)
}

func TestACLIContinuesTheAssistantsMessage(t *testing.T) {
	t.Parallel()
	for _, reply := range []string{secondHalf, wholeAnswer, "quat, peel and all."} {
		w := newWorld(t)
		c := w.claudeClient()
		c.say("opening")
		begun := c.fork()
		begun.turn.Messages = append(begun.turn.Messages, plugin.TextMessage(plugin.User, "name a fruit"), plugin.TextMessage(plugin.Assistant, firstHalf))
		w.claude.Enqueue(modeltest.Text(reply))
		equal(t, "the rest", w.answer(begun.turn).Text, "quat, peel and all.")
		seen(t, w.claude, 1, "opening", "name a fruit", firstHalf)

		equal(t, "the conversation that it branched from", contextOf(c.say("other")).How, "resumed")
		seen(t, w.claude, 0, "name a fruit")
	}
}

func TestASlowCallIsStreamedAndAQuickOneIsNot(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.claudeClient()
	c.turn.Model, c.turn.Message, c.turn.NoReset, c.turn.StreamCalls = api, "write", true, true
	gate, args := make(chan struct{}), map[string]string{}
	c.turn.OnEvent = func(event pinch.Event) {
		if event.Kind == pinch.ToolArguments {
			if len(args) == 0 {
				close(gate)
			}
			args[event.Call.ID] += event.Text
		}
	}
	long := `{"text":"` + strings.Repeat("x", 100) + `"}`
	w.api.Enqueue(modeltest.Call("look", long))
	w.answer(c.turn)
	equal(t, "streamed calls", len(args), 0)

	slow := modeltest.Call("look", `{"n":1}`).Then(modeltest.CallInPieces("look", long[:20], long[20:]))
	slow.Gate = gate
	w.api.Enqueue(slow)
	calls := w.answer(c.turn).ToolCalls
	equal(t, "arguments", args[calls[0].ID]+args[calls[1].ID], `{"n":1}`+long)
}

func TestAContinuedAnswerKeepsItsTools(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	runs := w.countingTool()
	w.claude.Handle(actsUnlessDone(func(*modeltest.Request) modeltest.Reply { return modeltest.Text(firstHalf) }))
	c := w.agentClient(claude)
	c.say("do it")
	w.claude.Handle(actsUnlessDone(func(*modeltest.Request) modeltest.Reply { return modeltest.Text(secondHalf) }))
	w.answer(c.turn)
	equal(t, "runs", runs.Load(), 1)
}

func TestASeamOutlastsAToolAndAnotherFailure(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.countingTool()
	w.api.Enqueue(modeltest.Text(firstHalf).Then(modeltest.StreamError(529)), modeltest.Call("act", "{}"), modeltest.Status(529), modeltest.Text(wholeAnswer))
	equal(t, "answer", w.answer(streamOf("name a fruit", api, "api/other")).Text, wholeAnswer)
}

func TestWhiteSpaceAloneNeedsNoContinuing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Enqueue(modeltest.Text("\n\n").Then(modeltest.StreamError(529)), modeltest.Text(wholeAnswer))
	turn := streamOf("name a fruit", api, "api/other")
	turn.Plain = true
	equal(t, "answer", w.answer(turn).Text, "\n\n"+wholeAnswer)
	equal(t, "messages sent", len(w.api.Last().Messages), 1)
}
