package pinch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// openCallID stands for the id of a session that is parked on a tool call. Such
// a session is only ever continued by its process, so the real id is not needed.
const openCallID = "open-call"

// versionTimeout bounds how long the next candidate waits for a failed CLI's version.
const versionTimeout = 5 * time.Second

// A cliTurn is what has been decided for one attempt of a CLI.
type cliTurn struct {
	recipe    *recipe
	situation history.Situation
	plan      history.Plan
	// input is the new message as the CLI gets it, and prompt is that with the history.
	input  plugin.Message
	prompt plugin.Prompt
}

// askCLI sends the turn to a live, spare or new process.
func (a *attempt) askCLI() (reply plugin.Reply, err error) {
	r, conv := a.run, a.run.conversation
	leave, err := a.queue()
	if err != nil {
		return reply, a.ours(err)
	}
	defer leave()
	if err := conv.attach(); err != nil {
		return reply, a.ours(err)
	}
	recipe, err := r.recipe(a.candidate, a.tools)
	if err != nil {
		return reply, err
	}
	a.env, a.secrets = recipe.launch.Env, slices.Clone(recipe.skillSecrets)

	key := conv.workerKey(a.candidate)
	w, _ := r.engine.live.Take(key)
	// Another process may have moved the session on, or a setting has changed.
	current := w != nil && w.recipeKey == recipe.key && w.binding == conv.session.Bindings[a.candidate.provider]
	t, err := a.decide(recipe, current, current && w.parked != nil && w.parked.answeredBy(conv.input))
	if w != nil && (err != nil || !current || !t.plan.Resume) {
		w.Close()
		w = nil
	}
	if err == nil {
		err = a.noteSent(t)
	}
	if a.reused = w != nil; err != nil {
		r.engine.retire(key, w)
		return reply, a.ours(err)
	}
	if w == nil {
		if w, err = a.startWorker(t); err != nil {
			return reply, err
		}
	}
	a.secrets = append(a.secrets, w.token())
	a.dir = recipe.launch.Dir
	if !t.plan.Resume {
		a.recordCLISession(w.launchID)
	}
	if w.label == "" {
		w.label = cmp.Or(conv.parent, conv.session.ID)
		_ = w.process.Label(w.label)
	}
	if w.parked == nil {
		w.prompted = time.Now()
	}
	a.answer.Hold = a.answer.Hold || r.turn.NoReset && w.process.Buffered()

	reply, err = w.converse(a, t, clirun.Deadlines{
		Silence:   recipe.backend.Silence(t.plan.Resume, r.turn.Timeout),
		FirstByte: a.firstByte(false),
		Resume:    t.plan.Resume,
	})
	a.recordCLISession(reply.SessionID)
	if err != nil {
		a.discard(key, w, recipe, err)
		return reply, a.withVersion(recipe, err)
	}
	a.adopt(key, w, t, reply.SessionID)
	return reply, nil
}

// queue waits for the backend's lane, if it has one, and for a free slot.
func (a *attempt) queue() (leave func(), err error) {
	e, cli := a.run.engine, a.candidate.backend.cli
	var held []func()
	leave = func() {
		for _, release := range slices.Backward(held) {
			release()
		}
	}
	hold := func(release func(), err error) error {
		if err != nil {
			leave()
			return err
		}
		held = append(held, release)
		return nil
	}
	if err := hold(e.slots.admit()); err != nil {
		return nil, err
	}
	if *cli.Config.Serialize && !cli.EnforcesPolicy && !clirun.IsLive(cli.Config) {
		waiting := func() { a.run.notify("waiting for another turn of " + cli.ID) }
		if err := hold(e.lanes.Enter(a.ctx, "backend\x00"+cli.ID, waiting)); err != nil {
			return nil, err
		}
	}
	if err := hold(e.slots.acquire(a.ctx)); err != nil {
		return nil, err
	}
	return leave, nil
}

// decide works out what the CLI already holds, and writes the prompt.
func (a *attempt) decide(recipe *recipe, live, canFinishCall bool) (t cliTurn, err error) {
	r, c, conv := a.run, a.candidate, a.run.conversation
	t = cliTurn{recipe: recipe, situation: r.situation(c, recipe, a.lost, live)}
	t.situation.CanFinishCall = canFinishCall
	t.plan = history.Decide(t.situation)
	budget := history.Cap(c.window)
	if conv.resent {
		budget = cmp.Or(c.window, defaultWindow) * history.CharsPerToken
	}
	excerpt, err := history.Select(conv.record, t.plan, budget)
	if err != nil {
		return t, err
	}
	repeated := t.plan.Known != "" && t.plan.After == conv.record.Last && t.plan.Known == history.Digest(conv.input)
	if conv.resent && t.plan.Known != "" && !repeated && !excerpt.KnownPrompt {
		// The CLI holds a failed prompt that this history does not.
		a.lost = "history-edited"
		return a.decide(recipe, live, false)
	}

	if conv.resent && excerpt.KnownPrompt && conv.session.Last <= t.plan.After {
		// The client has an answer that was never stored, and may be this CLI's own.
		a.lost = "unstored-turn"
		return a.decide(recipe, live, false)
	}

	how := travelled(t.plan, excerpt)
	if !t.plan.Resume && t.situation.RawAllowed {
		if prelude := r.prelude(c, budget); prelude != nil {
			how = "prelude"
			if excerpt, err = history.Select(*prelude, history.Plan{Summary: true}, budget); err != nil {
				return t, err
			}
		}
	}
	a.resumed = t.plan.Resume
	a.reportContext(how, excerpt)
	a.reportPlan(t.plan)
	if t.input, err = a.cliInput(repeated); err == nil {
		t.prompt, err = a.compose(t, excerpt)
	}
	return t, err
}

func travelled(plan history.Plan, excerpt history.Excerpt) string {
	switch {
	case plan.Resume && excerpt.Empty():
		return "resumed"
	case plan.Resume:
		return "caught-up"
	case !excerpt.Empty():
		return "reseeded"
	case plan.Withheld:
		return "withheld"
	}
	return "new"
}

// situation gathers what [history.Decide] needs, looking at the CLI's own files.
func (r *run) situation(c *candidate, recipe *recipe, lost string, live bool) history.Situation {
	cli, conv := c.backend.cli, r.conversation
	s := history.Situation{
		Binding: conv.session.Bindings[c.provider], Now: recipe.fingerprint, Record: conv.record, Lost: lost,
		RawAllowed: *cli.Config.ReseedFromRaw || conv.resent, OutlivesSummary: c.ownsCompaction() || r.outgrowsSummary(c),
	}
	if conv.resent && s.Binding.Fingerprint.IdentityChange(s.Now) != "" {
		// The caller sends this history itself, so there is nothing to withhold.
		s.Binding = history.Binding{}
	}
	if cli.Sessions == nil || s.Binding.SessionID == "" || s.Binding.OpenCall {
		return s
	}
	ref := recipe.sessionRef(s.Binding.SessionID)
	if !live && s.Binding.AnsweredMs != 0 {
		ref.Answered = time.UnixMilli(s.Binding.AnsweredMs)
	}
	if lost == "" && cli.Sessions.Check(ref) != nil {
		s.Lost = "transcript-missing"
	}
	s.Binding = s.Binding.Settle(func(since time.Time) bool { return cli.Sessions.Received(ref, since) })
	return s
}

func (a *attempt) reportPlan(plan history.Plan) {
	r, c := a.run, a.candidate
	a.context.Reason, a.context.Withheld = plan.Reason, plan.Withheld
	if plan.Reason != "" {
		r.engine.log.Info("CLI session not resumed", "backend", c.provider, "session", r.conversation.session.ID, "reason", plan.Reason)
		a.caveat("%s starts a new session of its own (reason=%s)", c.provider, plan.Reason)
	}
	if plan.NeedsOptIn {
		a.caveat("%s was not given the earlier conversation; to allow that, set %s: true",
			c.provider, c.backend.cli.Key("reseedFromRawTranscriptWhenUncompacted"))
	} else if plan.Withheld {
		a.caveat("%s was not given the turns from before its key or account changed", c.provider)
	}
}

// cliInput returns the new message, less a prompt that the CLI already holds.
func (a *attempt) cliInput(repeated bool) (input plugin.Message, err error) {
	r := a.run
	input = a.input()
	if repeated {
		input.Parts = append([]plugin.Part{{Text: history.Nudge}}, input.Parts[len(r.conversation.input.Parts):]...)
	}
	if instruction := r.contract.instruction(); instruction != "" {
		input.Parts = append(slices.Clip(input.Parts), plugin.Part{Text: instruction})
	}
	input.Parts, err = rewriteParts(a.candidate.backend.input, input.Parts)
	return input, err
}

func (a *attempt) compose(t cliTurn, excerpt history.Excerpt) (prompt plugin.Prompt, err error) {
	c := a.candidate
	rules := c.backend.input
	if excerpt.Messages, err = rewriteMessages(rules, excerpt.Messages); err != nil {
		return prompt, err
	}
	if excerpt.Summary, err = rules.Apply(excerpt.Summary); err != nil {
		return prompt, err
	}
	historyImages := 0
	if config := c.backend.cli.Config; !c.listed.TextOnly && (clirun.IsLive(config) || config.ImageArg != "") {
		historyImages = MaxImages
	}
	prompt, dropped := history.Compose(excerpt, t.input, historyImages)
	if dropped {
		a.context.Truncated = true
		a.caveat("some earlier images were not sent to %s", c)
	}
	if t.recipe.inlineSystem != "" && !t.plan.Resume {
		prompt.Text = t.recipe.inlineSystem + "\n\n" + prompt.Text
	}
	return prompt, nil
}

// noteSent stores that a resumed session is being sent this prompt, so that
// whatever happens next, a later turn can find out whether the CLI kept it.
func (a *attempt) noteSent(t cliTurn) error {
	conv := a.run.conversation
	binding := t.situation.Binding
	canAsk := t.recipe.backend.Sessions != nil
	switch {
	case !t.plan.Resume || binding.OpenCall:
		return nil
	case conv.resent && (!canAsk || conv.session.Last < conv.record.Last):
		// If this turn fails, nothing will show whether the next history to match
		// the session holds what the CLI was sent, so it must not be resumed.
		binding.SessionID = ""
	case canAsk:
		binding.Sent = history.Sent{AtMs: time.Now().UnixMilli(), Through: conv.record.Last, Prompt: history.Digest(conv.input)}
	default:
		return nil
	}
	conv.bind(a.candidate.provider, binding)
	return conv.db.Note(store.Change{Replaces: conv.replaces, Session: conv.session})
}

func (a *attempt) startWorker(t cliTurn) (*worker, error) {
	e := a.run.engine
	if t.plan.Resume {
		return e.startWorker(t.recipe, t.situation.Binding.SessionID, &t.prompt)
	}
	if spare, ok := e.spares.Take(t.recipe.key); ok {
		a.reused = true
		return spare, nil
	}
	return e.startWorker(t.recipe, "", &t.prompt)
}

// discard ends the process of a failed attempt. One that has no tools of its
// own and failed openly can do no harm while it exits, so the next candidate
// need not wait for it; the turn does, before it returns.
func (a *attempt) discard(key string, w *worker, recipe *recipe, err error) {
	failure, _ := errors.AsType[*plugin.Failure](err)
	w.process.Terminate()
	if failure != nil && failure.Reason != plugin.Timeout && recipe.backend.EnforcesPolicy && !recipe.launch.Policy.NativeTools() {
		a.run.engine.retire(key, w)
		a.run.dying = append(a.run.dying, key)
	} else {
		w.Close()
	}
}

// withVersion names the version of a CLI that started and then refused to run,
// as one does that does not know a flag. Like [Engine.AskCLI], it asks only a
// CLI that a plugin knows.
func (a *attempt) withVersion(recipe *recipe, err error) error {
	failure, _ := errors.AsType[*plugin.Failure](err)
	if failure == nil || failure.Reason != plugin.Unavailable || recipe.backend.Login == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(a.run.ctx, versionTimeout)
	defer cancel()
	named := *failure
	if version, _ := a.run.engine.program(recipe.backend, recipe.program, recipe.launch.Env).Version(ctx); version != "" {
		named.Message = "version " + version + " " + named.Message
	}
	named.Hint = cmp.Or(named.Hint, "update "+recipe.program+", or take a flag that it does not know out of "+recipe.backend.Key("args"))
	return &named
}

// adopt says what becomes of the binding and the process of an attempt that answered.
func (a *attempt) adopt(key string, w *worker, t cliTurn, sessionID string) {
	e, conv := a.run.engine, a.run.conversation
	switch {
	case w.parked != nil:
		sessionID = openCallID
	case !clirun.CanResume(t.recipe.backend.Config) || !usableID(sessionID):
		sessionID = ""
	default:
		a.result.CLISessionID = sessionID
	}
	a.bind = func(last int) history.Binding {
		w.binding = t.plan.Bound(t.situation, sessionID, last)
		w.binding.OpenCall, w.binding.AnsweredMs = w.parked != nil, w.prompted.UnixMilli()
		w.binding.Partial = a.context.Truncated || a.context.Withheld || t.plan.Resume && t.situation.Binding.Partial
		return w.binding
	}
	a.keep = func(stored bool) {
		e.release(key, w, conv, stored && sessionID != "" && !conv.ephemeral)
		if !t.plan.Resume && w.process.Live() && !conv.ephemeral {
			e.prepareSpare(t.recipe)
		}
	}
}

// usableID refuses an id from a CLI that could be taken for a flag or a path
// when it is handed back.
func usableID(id string) bool {
	return id != "" && len(id) <= 256 && id[0] != '-' && !strings.Contains(id, "..") &&
		!strings.ContainsFunc(id, func(r rune) bool { return r == '/' || r == '\\' || unicode.IsControl(r) })
}
