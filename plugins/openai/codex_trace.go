package openai

import (
	"cmp"
	"strings"

	"example.com/pinch/plugin"
)

// traceTarget is the part of Codex that logs each event of a response. That log is
// the only sign of life while a model writes a call. As it is not in step with
// stdout, no event is made from it.
const traceTarget = "codex_api::sse::responses"

// traceResponses turns that log on.
func traceResponses(launch *plugin.Launch) {
	if launch.Config.LiveSession == codexProtocol {
		launch.Env["RUST_LOG"] = cmp.Or(launch.Env["RUST_LOG"], "error") + "," + traceTarget + "=trace"
	}
}

func readTrace(line string) (isTrace, modelIsSending bool) {
	head, event, found := strings.Cut(line, " "+traceTarget+": ")
	isTrace = found && (strings.Contains(head, " TRACE") || strings.Contains(head, " DEBUG"))
	return isTrace, isTrace && strings.Contains(event, ".delta")
}
