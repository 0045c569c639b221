package pinch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"example.com/pinch/internal/chain"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/session"
	"example.com/pinch/plugin"
)

// A chatCommand is a message that is for pinch, not for a model. Its name is empty
// for any other message.
type chatCommand struct{ name, argument string }

// parseCommand returns the request's command. Text that only starts like one is a
// message: "/new york is big" must not end a session.
func parseCommand(table *route.Table, req *request.Request) chatCommand {
	text := commandText(req)
	if text != "" && slices.ContainsFunc(table.Config.Session.ResetTriggers, func(trigger string) bool { return strings.EqualFold(trigger, text) }) {
		return chatCommand{name: "new"}
	}
	if !strings.HasPrefix(text, "/") {
		return chatCommand{}
	}
	name, argument := firstWord(text[1:])
	_, rest := firstWord(argument)
	name = strings.ToLower(name)
	var isCommand bool
	switch name {
	case "status", "stop":
		isCommand = argument == ""
	case "reset":
		isCommand = argument == "" || strings.EqualFold(argument, "soft")
	case "new":
		_, err := table.Resolve(req.Agent, argument)
		isCommand = argument == "" || rest == "" && err == nil
	case "model":
		isCommand = rest == ""
	case "compact":
		isCommand = true
	}
	if isThinkCommand(name) {
		name, isCommand = "think", rest == ""
	}
	if !isCommand {
		return chatCommand{}
	}
	return chatCommand{name, argument}
}

// commandText returns the request's message if it could be a command, and else "".
func commandText(req *request.Request) string {
	input := req.Input()
	if req.Plain || input.Role != plugin.User || len(input.Parts) != 1 || !input.Parts[0].IsText() {
		return ""
	}
	return strings.TrimSpace(input.Parts[0].Text)
}

func isThinkCommand(name string) bool {
	return slices.Contains([]string{"think", "thinking", "t"}, strings.ToLower(name))
}

// applyInlineThinking sets the level of a message that is "/think LEVEL TEXT".
func applyInlineThinking(req *request.Request) {
	text, hasSlash := strings.CutPrefix(commandText(req), "/")
	if !hasSlash {
		return
	}
	name, argument := firstWord(text)
	word, message := firstWord(argument)
	level, isLevel := request.ParseThinking(word)
	if !isThinkCommand(name) || !isLevel || message == "" {
		return
	}
	req.Thinking = level
	// A resent message must stay as its client will send it again.
	if req.SessionKey != "" {
		req.Input().Parts[0].Text = message
	}
}

func firstWord(text string) (word, rest string) {
	if at := strings.IndexFunc(text, unicode.IsSpace); at >= 0 {
		return text[:at], strings.TrimSpace(text[at:])
	}
	return text, ""
}

// reply answers a command in pinch's own name.
func reply(job chain.Job, command, text string) *Result {
	result := Result{Text: text, Stop: plugin.StopEnd, Provider: "pinch", Model: command}
	job.Feed.Send(progress.Event{Kind: progress.Text, Text: text, Model: result.Ref()})
	return finish(job, result)
}

func (e *Engine) stopCommand(job chain.Job) *Result {
	if e.calls.stop(sessionOf(job.Request)) {
		return reply(job, "stop", "Stopped.")
	}
	return reply(job, "stop", "No turn of this session is running here.")
}

func (e *Engine) runCommand(ctx context.Context, services chain.Services, job chain.Job, command chatCommand) (*Result, error) {
	named, isNamed := job.Conversation.(*session.Named)
	var text string
	var err error
	switch name, argument := command.name, command.argument; {
	case name == "status" || name == "model" && (argument == "" || argument == "status"):
		text, err = e.statusCommand(ctx, services, job)
	case !isNamed:
		text = "/" + name + " needs a named session. This conversation is kept by your client, so change it there."
	case name == "reset" && argument != "":
		e.endProcesses(named.OwnerID())
		text, err = "Each CLI will start a new session of its own, from this conversation.", named.ForgetCLISessions()
	case name == "new" || name == "reset":
		text, err = e.newCommand(services.Router.Table, job.Request, named, argument)
	case name == "model":
		text, err = modelCommand(services.Router.Table, job.Request, named, argument)
	case name == "think":
		text, err = thinkCommand(job.Request, named, argument)
	default:
		text, err = e.compactCommand(ctx, services, job, named, argument)
	}
	if err != nil {
		return nil, err
	}
	return reply(job, command.name, text), nil
}

func (e *Engine) newCommand(table *route.Table, req *request.Request, named *session.Named, model string) (string, error) {
	text := "Started a new session. The old transcript is kept."
	if model != "" {
		chosen, err := table.Pick(req.Agent, model)
		if err != nil {
			return "", err
		}
		model = chosen.String()
	} else if pinned := named.Session().Model; pinned != "" {
		text += " It uses the agent's models; /model " + pinned + " pins it again."
	}
	e.endProcesses(named.OwnerID())
	return text, named.Reset(model)
}

func modelCommand(table *route.Table, req *request.Request, named *session.Named, model string) (string, error) {
	if strings.EqualFold(model, "default") {
		return "This session uses the agent's models again.", named.PinModel("")
	}
	chosen, err := table.Pick(req.Agent, model)
	if err != nil {
		return "", err
	}
	return "This session now uses " + chosen.String() + " alone; /model default undoes that.", named.PinModel(chosen.String())
}

func thinkCommand(req *request.Request, named *session.Named, name string) (string, error) {
	level, isLevel := request.ParseThinking(name)
	switch {
	case isLevel:
	case name == "":
		level = named.Session().Thinking
	case strings.EqualFold(name, "default"):
		level = ""
	default:
		return "", request.Invalid("%q is not a thinking level; use one of %s, or default", name, request.ThinkingLevels())
	}
	return fmt.Sprintf("Thinking level: %s.", cmp.Or(level, req.Agent.Thinking, "the model's default")), named.PinThinking(level)
}

func (e *Engine) statusCommand(ctx context.Context, services chain.Services, job chain.Job) (string, error) {
	stored := job.Conversation.Session()
	if err := e.equip(ctx, services, &job, stored.Model); err != nil {
		return "", err
	}
	lines := []string{fmt.Sprintf("Session: %s (agent %s), %d messages",
		cmp.Or(stored.Key, "kept by the client"), stored.Agent, job.Conversation.Past().Record.Last)}
	role := "Model"
	for _, c := range job.Candidates {
		state := ""
		if access := c.Access(); access.Failure != nil {
			state = " (" + c.Explain(access.Failure).Message + ")"
		} else if c.Cooling(job.Start) {
			state = fmt.Sprintf(" (cooling down for %s: %s)", time.Until(access.Cooldown.Until).Round(time.Second), access.Cooldown.Reason)
		}
		lines = append(lines, role+": "+c.String()+state)
		role = "Fallback"
	}
	if stored.LastModel != "" {
		lines = append(lines, "Last answer: "+stored.LastModel)
	}
	first, usage := job.Candidates[0], stored.Usage
	policy := job.Kit.Policy(first.Named.String(), first.String()).Launch()
	return strings.Join(append(lines,
		fmt.Sprintf("Thinking: %s", cmp.Or(chain.Thinking(job.Request, stored.Thinking, first), "default")),
		fmt.Sprintf("Tools: security %s, ask %s", policy.Security, policy.Ask),
		fmt.Sprintf("Tokens: %d in, %d out, %d from cache; about %d of context",
			usage.Input+usage.CacheWrite, usage.Output, usage.CacheRead, stored.ContextTokens),
	), "\n"), nil
}

// compactCommand compacts for whoever answered last.
func (e *Engine) compactCommand(ctx context.Context, services chain.Services, job chain.Job, named *session.Named, instructions string) (string, error) {
	stored := named.Session()
	if err := e.equip(ctx, services, &job, stored.Model); err != nil {
		return "", err
	}
	defer job.Kit.Release(e.keepAlive)
	defer e.clis.AwaitFailed(named.OwnerID())
	answeredLast := slices.IndexFunc(job.Candidates, func(c *route.Candidate) bool { return c.String() == stored.LastModel })
	c, models := job.Candidates[max(0, answeredLast)], chain.New(services, job)

	if !c.Backend.Can.Compact {
		err := models.Summarise(ctx, named, c, instructions)
		if errors.Is(err, session.ErrNothingToCompact) {
			return "There is nothing to compact.", nil
		}
		return fmt.Sprintf("Summarised the first %d messages. The transcript still holds them.", named.Session().SummarySeq), err
	}
	switch asked, err := models.CompactNatively(ctx, c); {
	case err != nil:
		return "", fmt.Errorf("%s could not compact its session: %w", c.Provider, c.Explain(err))
	case asked:
		return c.Provider + " has compacted its session.", nil
	}
	return c.Provider + " compacts its session by itself when it needs to, so nothing was changed.", nil
}
