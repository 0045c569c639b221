package cli

import (
	"slices"
	"time"
	"uuid"

	"example.com/pinch/internal/bridge"
	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

// decide gathers the facts about a CLI's session, from its files and from its live
// process if it has one, and has [history.Decide] plan the attempt.
func decide(in runner.Input, spec *launchSpec, live *worker) (history.Plan, error) {
	c, config, files := in.Candidate, spec.backend.Config, spec.backend.Sessions
	facts := history.Backend{
		Window: c.Window, Room: c.Room, RawAllowed: *config.ReseedFromRaw, CompactsItself: c.Backend.Can.Compact,
		Binding: in.Binding, Now: spec.fingerprint, Lost: in.Lost, Inspectable: files != nil,
		Can: spec.launch.Abilities,
	}
	if live != nil {
		facts.CanFinishCall, facts.Marks = live.canFinishCall(in, spec), live.usableMarks()
	}
	if !c.Listed.TextOnly && (clirun.IsLive(config) || config.ImageArg != "") {
		facts.Images = request.MaxImages
	}
	if hasFiles(in) {
		ref := sessionRef(in, spec.launch.Dir)
		if live == nil && in.Binding.AnsweredMs != 0 {
			// A new process knows only what reached the file.
			ref.Answered = time.UnixMilli(in.Binding.AnsweredMs)
		}
		if facts.Lost == "" && files.Check(ref) != nil {
			facts.Lost = "transcript-missing"
		}
		facts.KeptPrompt = keptPrompt(in, ref)
	}
	return history.Decide(in.Conversation, facts)
}

// hasFiles reports whether the CLI's session can be looked up on disk.
func hasFiles(in runner.Input) bool {
	return in.Candidate.Backend.CLI.Sessions != nil && in.Binding.ResumableID() != ""
}

func sessionRef(in runner.Input, dir string) plugin.SessionRef {
	program := in.Candidate.Access().Program
	return plugin.SessionRef{ID: in.Binding.SessionID, Dir: dir, StateDir: program.StateDir, Env: program.Env}
}

// keptPrompt reports whether the session holds the prompt of a turn that did not finish.
func keptPrompt(in runner.Input, ref plugin.SessionRef) bool {
	sent := in.Binding.Sent
	return sent != history.Sent{} && in.Candidate.Backend.CLI.Sessions.Received(ref, time.UnixMilli(sent.AtMs))
}

// Prelude implements [runner.SessionKeeper].
func (r *Runner) Prelude(in runner.Input, at time.Time) (*history.Prelude, error) {
	backend := in.Candidate.Backend.CLI
	if backend.ReadTranscript == nil || !hasFiles(in) {
		return nil, nil
	}
	ref := sessionRef(in, r.workingDir(in.Brief))
	ref.Before = at.Truncate(time.Millisecond)
	if backend.Sessions.Check(ref) != nil {
		return nil, nil
	}
	transcript, err := backend.ReadTranscript(ref)
	if err != nil {
		return nil, err
	}
	return history.NewPrelude(transcript, in.Binding.Settle(keptPrompt(in, ref)), in.Conversation.Record)
}

// A message is what a CLI is sent, in the two forms that it may take.
type message struct {
	// prompt starts a turn of the CLI, and holds the history that it lacks.
	prompt plugin.Prompt
	// marks are those that the session gains by the prompt.
	marks []history.Mark
	// hasNotes says that pinch has added words of its own to the user's.
	hasNotes bool
	// input goes to a parked turn, as the results of its calls.
	input plugin.Message
}

// notesOf returns what pinch adds to the user's message.
func notesOf(in runner.Input, spec *launchSpec) []plugin.Part {
	if in.Contract == "" || len(spec.launch.Schema) > 0 {
		return in.Notes
	}
	return slices.Concat([]plugin.Part{{Text: in.Contract}}, in.Notes)
}

// compose writes out a plan, with the input transforms applied.
func compose(in runner.Input, spec *launchSpec, plan history.Plan) (m message, err error) {
	rules, excerpt, notes := in.Candidate.Backend.Input, &plan.Excerpt, notesOf(in, spec)
	m.input, m.hasNotes = plan.Message(notes), len(notes)+len(plan.Draft) > 0
	if m.input.Parts, err = rules.ApplyToParts(m.input.Parts); err != nil {
		return m, err
	}
	if excerpt.Messages, err = rules.ApplyToMessages(excerpt.Messages); err != nil {
		return m, err
	}
	if excerpt.Summary, err = rules.Apply(excerpt.Summary); err != nil {
		return m, err
	}
	if spec.launch.Abilities.TakesHistory {
		m.prompt, m.marks = history.Turns(plan, m.input, in.Tools.Offers)
		nameCallsAsOffered(m.prompt.History, in.Tools.Bridged)
	} else {
		m.prompt = history.Compose(*excerpt, m.input)
		m.prompt.ID = uuid.NewV7().String()
	}
	m.prompt.SystemPrompt, m.prompt.Schema = spec.launch.SystemPrompt, spec.launch.Schema
	if spec.inlineSystem != "" && !plan.Resumes() {
		m.prompt.Text = spec.inlineSystem + "\n\n" + m.prompt.Text
	}
	return m, nil
}

func nameCallsAsOffered(past []plugin.PastMessage, catalog bridge.Catalog) {
	for _, message := range past {
		for i, part := range message.Parts {
			if part.Call != nil {
				message.Parts[i].Call = new(catalog.ToBridge(*part.Call))
			}
		}
	}
}
