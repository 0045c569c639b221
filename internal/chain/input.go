package chain

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/runner"
	"example.com/pinch/internal/tools"
	"example.com/pinch/plugin"
)

// Brief returns what a candidate is told before any message of a request. It reads
// none of the request's messages, so it also serves to start a spare.
func Brief(req *request.Request, kit *tools.Kit, c *route.Candidate, sessions tools.Sessions) (brief runner.Brief, err error) {
	can := c.Backend.Can
	brief = runner.Brief{
		Candidate: c, Thinking: Thinking(req, sessions.Own.Thinking, c), Plain: req.Plain,
		Workspace: req.Agent.Workspace, Policy: kit.Policy(c.Named.String(), c.String()), Skills: kit.Skills(),
	}
	// A backend that cannot be told to call no tool is offered none.
	if can.TakeTools && (can.TakeParams || !req.Contract.Choice.None) {
		brief.Tools = kit.Offer(brief.Policy, sessions, req.Tools)
	}
	if c.Backend.CLI != nil {
		brief.Tools = brief.Tools.ForCLI(!req.Plain && brief.Policy.Launch().NativeTools())
	}
	system := req.System
	if !req.Plain {
		system = append([]plugin.Part{{Text: kit.SystemPrompt(can.LoadSkills)}}, system...)
	}
	if brief.System, err = c.Backend.Input.ApplyToParts(system); err != nil {
		return brief, err
	}
	brief.CallerSystem = brief.System[len(system)-len(req.System):]
	return brief, nil
}

// Thinking returns a candidate's level: the turn's, else the session's, the agent's, and last the model's.
func Thinking(req *request.Request, pinned plugin.ThinkingLevel, c *route.Candidate) plugin.ThinkingLevel {
	return cmp.Or(req.Thinking, pinned, req.Agent.Thinking, c.Entry.Thinking)
}

// prepare readies what an attempt of a candidate keeps under the session's id: its
// CLI's process, and the connections to MCP servers.
func (ch *Chain) prepare(ctx context.Context, c *route.Candidate) error {
	_, keepsSession := ch.Runners[c.Backend.Kind].(runner.SessionKeeper)
	usesServers := c.Backend.Can.TakeTools && ch.Kit.HasServers()
	if keepsSession || usesServers {
		if err := ch.Conversation.Claim(); err != nil {
			return runner.Internal(err)
		}
	}
	if usesServers {
		ch.Feed.Notify(ch.Kit.Connect(ctx, ch.Conversation.Session().ID)...)
	}
	return nil
}

// input gathers the values that a runner makes an attempt from.
func (ch *Chain) input(c *route.Candidate) (runner.Input, error) {
	req, session := ch.Request, ch.Conversation.Session()
	brief, err := Brief(req, ch.Kit, c, tools.Sessions{Store: ch.Sessions.Store, Own: session, Floor: c.FloorIn})
	in := runner.Input{
		Brief: brief, SessionID: session.ID, OwnerID: ch.Conversation.OwnerID(), Agent: session.Agent, SessionKey: session.Key,
		Conversation: ch.past(c), Binding: session.Bindings[c.Provider], Params: req.Params, TurnTimeout: req.Timeout,
	}
	if !c.Backend.Can.TakeParams {
		in.Contract = ch.instruction(brief)
	}
	return in, err
}

// instruction asks for the caller's contract in words.
func (ch *Chain) instruction(brief runner.Brief) string {
	return ch.Request.Contract.Instruction(brief.Tools.Bridged.Alias)
}

// continueDraft has an attempt go on from the draft, which its host has begun.
func (ch *Chain) continueDraft(in *runner.Input) {
	if input := ch.Request.Input(); input.Role == plugin.Assistant && !in.Candidate.Backend.Can.ContinueAssistant {
		ch.draft.Continue(plugin.TextOf(input.Parts))
	}
	if instruction := ch.draft.Instruction(); instruction != "" {
		in.Notes = append(in.Notes, plugin.Part{Text: instruction})
		// The end of a JSON text is no JSON. The whole is still checked.
		in.Params.Format = nil
	}
}

// ignored names the caller's settings that a backend cannot be given at all.
func ignored(req *request.Request, can route.Abilities) (names []string) {
	if !can.TakeParams {
		names = req.Params.Beyond(plugin.Params{})
	}
	if req.Thinking != "" && !can.TakeThinking {
		names = append(names, "thinking")
	}
	if len(req.Tools) > 0 && !can.TakeTools {
		names = append(names, "tools")
	}
	return names
}

// Preview works out what a candidate would be sent, and queues the notices that its attempt would give.
func (ch *Chain) Preview(ctx context.Context, c *route.Candidate) (runner.Preview, error) {
	in, err := ch.input(c)
	if err != nil {
		return runner.Preview{}, err
	}
	preview, err := ch.Runners[c.Backend.Kind].Preview(ctx, in)
	ch.Feed.QueueNotices(caveats(ch.Request, c, preview.Plan)...)
	return preview, err
}

// caveats tell the user what of a request a plan does not pass on, and why.
func caveats(req *request.Request, c *route.Candidate, plan history.Plan) (notices []string) {
	if len(req.Tools) > 0 && !c.Backend.Can.TakeTools {
		var names []string
		for _, tool := range req.Tools {
			names = append(names, tool.Name)
		}
		notices = append(notices, c.Provider+" has no bundleMcp, so it was given none of the request's tools: "+strings.Join(names, ", "))
	}
	if plan.Excerpt.Truncated {
		notice := "the conversation does not fit " + c.String() + ", so its oldest part was left out"
		if count := plan.Excerpt.LeftOut; count > 1 {
			notice += fmt.Sprintf(" (%d messages); /compact would summarise that", count)
		}
		notices = append(notices, notice)
	}
	if plan.ResultsCut {
		notices = append(notices, "long tool results were shortened to fit "+c.String())
	}
	if reason := plan.Context.Reason; reason != "" {
		notices = append(notices, c.Provider+" starts a new session of its own (reason="+reason+")")
	}
	switch {
	case plan.NeedsOptIn:
		key := c.Backend.CLI.Key("reseedFromRawTranscriptWhenUncompacted")
		notices = append(notices, c.Provider+" was not given the earlier conversation; to allow that, set "+key+": true")
	case plan.Context.Withheld:
		notices = append(notices, c.Provider+" was not given the turns from before its key or account changed")
	}
	switch {
	case plan.ImagesLeftOut && c.Listed.TextOnly:
		notices = append(notices, c.String()+" takes no images, so earlier ones were left out")
	case plan.ImagesLeftOut:
		notices = append(notices, "some earlier images were not sent to "+c.String())
	}
	return notices
}
