package anthropic

import (
	"cmp"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

const refusedMessage = "a safety classifier stopped its model's response"

// answerTool is the tool through which Claude's model gives an answer that has a schema.
const answerTool = "StructuredOutput"

const hookHint = "if a hook did this, mend or remove it in the CLI's own settings, or change the message"

// isOurs reports whether a result ends a turn that answers our prompt.
func (t *turnReader) isOurs(result *event) bool {
	switch {
	case result.StartupFailure != "" || t.background.used():
		return true
	case len(result.Prompts) > 0:
		return t.runsOnce() || slices.Contains(result.Prompts, t.promptID)
	case t.foreign || isSet(result.Origin):
		return false
	}
	// A resumed Claude may first close a turn that was cut off.
	isBlank := !result.IsError && t.step == "" && result.Result == ""
	return !isBlank || t.runsOnce() && !t.isClaude
}

// failureIn returns nil only for a result that a model gave. The CLI also calls
// it a success when a hook ends the turn, or when it answers a command itself.
//
// Those are not classified by their words, which are not an API's: a hook that
// speaks of a quota must not cool the backend down. They are refusals, since what the
// owner's hook keeps from one vendor must not go to the next.
func (t *turnReader) failureIn(result *event) *plugin.Failure {
	isOwnMessage := t.signs.text != "" && result.Result == t.signs.text
	switch {
	case t.gaveUpAtLength(result), result.StopReason == "refusal" && t.answered:
		// Claude calls these errors, but the text so far is its model's answer.
		return nil
	case result.StopReason == "refusal" && result.IsError:
		return &plugin.Failure{Reason: plugin.Refused, Message: cmp.Or(result.Result, t.signs.text, refusedMessage)}
	case result.IsError || strings.HasPrefix(result.Subtype, "error") || isOwnMessage && t.signs.code != "":
		return t.signs.failure(result)
	case isOwnMessage || t.askedNoModel(result):
		// The prompt is cut off, since a failure's text is logged.
		words, _, _ := strings.Cut(result.Result, "Original prompt:")
		return &plugin.Failure{Reason: plugin.Refused, Message: "ended the turn without its model: " + cmp.Or(words, "it gave no reason"), Hint: hookHint}
	case !slices.Contains([]string{"", "completed", "stop_hook_prevented"}, result.Terminal):
		return &plugin.Failure{Reason: plugin.Refused, Message: "ended the turn before its model had answered (" + result.Terminal + ")", Hint: hookHint}
	}
	return nil
}

// gaveUpAtLength reports whether Claude has stopped asking its model to go on past max_tokens.
func (t *turnReader) gaveUpAtLength(result *event) bool {
	return result.IsError && t.signs.code == "max_output_tokens"
}

// unlessRefused keeps a refusal from being hidden by a fault of the one further
// request that Claude makes after it.
func (t *turnReader) unlessRefused(failure *plugin.Failure) *plugin.Failure {
	if failure == nil || failure.Reason == plugin.Refused || t.stepStop != "refusal" {
		return failure
	}
	return &plugin.Failure{Reason: plugin.Refused, Message: refusedMessage}
}

// askedNoModel trusts a CLI that does not count its turns, as it shows no more than its result.
func (t *turnReader) askedNoModel(result *event) bool {
	if result.Turns == nil || t.streamed || t.messagesUsage.Total() > 0 {
		return false
	}
	return *result.Turns == 0 || t.step == "" && plugin.Usage(result.Usage).Total() == 0
}

func (t *turnReader) isAnswerTool(name string) bool { return t.wantsStructure && name == answerTool }

func (t *turnReader) takeResult(result *event) {
	t.background.turnEnded()
	if t.wantsStructure && isSet(result.Structured) {
		// As a step of its own, it is kept apart from any words before it.
		t.host.Emit(plugin.Event{Kind: plugin.StepStarted})
		t.text(string(result.Structured))
		t.reply.KeptOtherwise = true
		t.host.Emit(plugin.Event{Kind: plugin.StepEnded})
	} else if !t.answered && !result.IsError {
		t.text(result.Result)
	}
	t.reply.SessionID = cmp.Or(result.SessionID, t.reply.SessionID)
	t.reply.Usage = t.reply.Usage.Plus(plugin.Usage(result.Usage))
	// Qwen Code counts the whole session in its results.
	if !t.isClaude {
		t.reply.Usage = cmp.Or(t.messagesUsage, t.reply.Usage)
	}
	switch {
	case result.StopReason == "max_tokens" || t.gaveUpAtLength(result):
		t.reply.Stop = plugin.StopLength
	case result.StopReason == "refusal":
		t.reply.Stop = plugin.StopRefusal
	}
}
