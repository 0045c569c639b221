package pinch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"example.com/pinch/plugin"
)

// A chatCommand is a message that is for pinch, not for a model.
type chatCommand struct{ name, argument string }

// parseCommand returns the turn's command, or nil. Text that only starts like
// one is a message: "/new york is big" must not end a session.
func (r *run) parseCommand() *chatCommand {
	input := &r.turn.Messages[len(r.turn.Messages)-1]
	if r.turn.Plain || input.Role != plugin.User || len(input.Parts) != 1 || !input.Parts[0].IsText() {
		return nil
	}
	text := strings.TrimSpace(input.Parts[0].Text)
	if slices.ContainsFunc(r.setup.cfg.Session.ResetTriggers, func(trigger string) bool { return strings.EqualFold(trigger, text) }) {
		return &chatCommand{name: "new"}
	}
	if !strings.HasPrefix(text, "/") {
		return nil
	}
	name, argument := firstWord(text[1:])
	word, rest := firstWord(argument)
	name = strings.ToLower(name)
	var known bool
	switch name {
	case "status", "stop":
		known = argument == ""
	case "reset":
		known = argument == "" || strings.EqualFold(argument, "soft")
	case "new":
		_, err := r.setup.resolve(r.agent, argument)
		known = argument == "" || rest == "" && err == nil
	case "model":
		known = rest == ""
	case "compact":
		known = true
	case "think", "thinking", "t":
		name, known = "think", rest == ""
		// A resent message must stay as its client will send it again.
		if level, isLevel := parseThinking(word); isLevel && rest != "" {
			if r.turn.Thinking = level; r.turn.SessionKey != "" {
				input.Parts[0].Text = rest
			}
		}
	}
	if !known {
		return nil
	}
	return &chatCommand{name, argument}
}

func firstWord(text string) (word, rest string) {
	if at := strings.IndexFunc(text, unicode.IsSpace); at >= 0 {
		return text[:at], strings.TrimSpace(text[at:])
	}
	return text, ""
}

func (r *run) reply(command, text string) *Result {
	r.emit(Event{Kind: Text, Text: text, Model: joinRef("pinch", command)})
	return r.finish(&Result{Text: text, Stop: plugin.StopEnd, Provider: "pinch", Model: command})
}

// stopCommand does not wait for the session's lane, which the turn to stop holds.
func (r *run) stopCommand() *Result {
	if r.engine.stop(r.agent.ID, r.turn.Account, r.turn.SessionKey) {
		return r.reply("stop", "Stopped.")
	}
	return r.reply("stop", "No turn of this session is running here.")
}

func (r *run) runCommand(command *chatCommand) (*Result, error) {
	var text string
	var err error
	switch {
	case command.name == "status" || command.name == "model" && (command.argument == "" || command.argument == "status"):
		text, err = r.statusCommand()
	case r.conversation.resent:
		text = "/" + command.name + " needs a named session. This conversation is kept by your client, so change it there."
	case command.name == "new" || command.name == "reset":
		text, err = r.resetCommand(command.argument)
	case command.name == "model":
		text, err = r.modelCommand(command.argument)
	case command.name == "think":
		text, err = r.thinkCommand(command.argument)
	default:
		text, err = r.compactCommand(command.argument)
	}
	if err != nil {
		return nil, err
	}
	return r.reply(command.name, text), nil
}

func (r *run) resetCommand(argument string) (string, error) {
	conv := r.conversation
	if strings.EqualFold(argument, "soft") {
		conv.endProcesses()
		for backend, binding := range conv.session.Bindings {
			binding.SessionID = ""
			conv.bind(backend, binding)
		}
		return "Each CLI will start a new session of its own, from this conversation.", conv.save()
	}
	var model string
	if argument != "" {
		chosen, err := r.setup.pick(r.agent, argument)
		if err != nil {
			return "", err
		}
		model = chosen.String()
	}
	if conv.replaces == "" {
		conv.renew(r.turn)
	}
	conv.session.Model = model
	return "Started a new session. The old transcript is kept.", conv.save()
}

func (r *run) modelCommand(name string) (string, error) {
	session := r.conversation.session
	if strings.EqualFold(name, "default") {
		session.Model = ""
		return "This session uses the agent's models again.", r.conversation.save()
	}
	chosen, err := r.setup.pick(r.agent, name)
	if err != nil {
		return "", err
	}
	session.Model = chosen.String()
	return "This session now uses " + session.Model + " alone; /model default undoes that.", r.conversation.save()
}

func (r *run) thinkCommand(name string) (string, error) {
	session := r.conversation.session
	level, isLevel := parseThinking(name)
	switch {
	case isLevel:
		session.Thinking = level
	case strings.EqualFold(name, "default"):
		session.Thinking = ""
	case name != "":
		return "", invalid("%q is not a thinking level; use one of %s, or default", name, thinkingLevels())
	}
	return fmt.Sprintf("Thinking level: %s.", cmp.Or(session.Thinking, r.agent.Thinking, "the model's default")), r.conversation.save()
}

func (r *run) statusCommand() (string, error) {
	if err := r.route(); err != nil {
		return "", err
	}
	session := r.conversation.session
	lines := []string{fmt.Sprintf("Session: %s (agent %s), %d messages", cmp.Or(session.Key, "kept by the client"), r.agent.ID, r.conversation.record.Last)}
	for i, c := range r.candidates {
		role, state := "Fallback", ""
		if i == 0 {
			role = "Model"
		}
		if access := c.access(); access.failure != nil {
			state = " (" + explain(c, access.failure).Message + ")"
		} else if c.cooling(r.start) {
			state = fmt.Sprintf(" (cooling down for %s: %s)", time.Until(access.cooldown.Until).Round(time.Second), access.cooldown.Reason)
		}
		lines = append(lines, role+": "+c.String()+state)
	}
	if session.LastModel != "" {
		lines = append(lines, "Last answer: "+session.LastModel)
	}
	policy := r.policyFor(r.candidates[0]).Launch()
	return strings.Join(append(lines,
		fmt.Sprintf("Thinking: %s", cmp.Or(r.thinking(r.candidates[0]), "default")),
		fmt.Sprintf("Tools: security %s, ask %s", policy.Security, policy.Ask),
		fmt.Sprintf("Tokens: %d in, %d out, %d from cache; about %d of context",
			session.Usage.Input+session.Usage.CacheWrite, session.Usage.Output, session.Usage.CacheRead, session.ContextTokens),
	), "\n"), nil
}

func (r *run) compactCommand(instructions string) (string, error) {
	if err := r.route(); err != nil {
		return "", err
	}
	lastAnswered := slices.IndexFunc(r.candidates, func(c *candidate) bool { return c.String() == r.conversation.session.LastModel })
	c := r.candidates[max(0, lastAnswered)]
	if c.ownsCompaction() {
		asked, err := r.compactNatively(c)
		if err != nil {
			return "", fmt.Errorf("%s could not compact its session: %w", c.provider, explain(c, err))
		} else if asked {
			return c.provider + " has compacted its session.", nil
		}
		return c.provider + " compacts its session by itself when it needs to, so nothing was changed.", nil
	}
	err := r.compact(c, compaction{instructions: instructions, eager: true})
	if errors.Is(err, errNothingToCompact) {
		return "There is nothing to compact.", nil
	}
	return fmt.Sprintf("Summarised the first %d messages. The transcript still holds them.", r.conversation.session.SummarySeq), err
}
