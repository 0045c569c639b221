package pinch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/pinch/config"
	"example.com/pinch/internal/mcpclient"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/policy"
	"example.com/pinch/internal/prompt"
	"example.com/pinch/internal/skills"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// A run is one turn on its way from request to store.
type run struct {
	engine *Engine
	setup  *setup
	db     *store.Store
	turn   Turn
	agent  config.Agent
	dry    bool
	start  time.Time
	ctx    context.Context
	cancel context.CancelCauseFunc

	conversation *conversation
	candidates   []*candidate
	contract     contract
	// policy, skills and workspace are nil in a plain call.
	policy    *policy.Policy
	skills    *skills.Set
	workspace *prompt.Workspace
	mcp       *mcpclient.Lease
	// mcpSession is the session that the lease belongs to.
	mcpSession string

	attempts []Attempt
	// toolRuns are the tools that failed attempts ran.
	toolRuns []plugin.Part
	// transcripts holds what failed CLIs know of the conversation, by backend.
	transcripts map[string]*prelude
	// dying holds the keys of failed attempts' processes.
	dying []string
	// compacted says that this turn has had its one compaction.
	compacted bool

	// emitting orders events, which come from several goroutines, and guards what follows.
	emitting sync.Mutex
	notices  []string
	// shown says that the caller holds text or reasoning of the current attempt.
	shown bool
	over  bool
}

// Run answers a turn and stores it. The error is a [*RequestError], a
// [*ChainError], a [*config.Error], one of this package's sentinels, the
// context's, or the store's. Only with [ErrNotStored] is there a result too.
func (e *Engine) Run(ctx context.Context, turn Turn) (_ *Result, err error) {
	defer panics.Recover(&err)
	r, end, err := e.begin(ctx, turn)
	if err != nil {
		return nil, err
	}
	defer end()
	command := r.parseCommand()
	if command != nil && command.name == "stop" {
		return r.stopCommand(), nil
	}
	defer e.track(r)()
	if err := r.openConversation(); err != nil {
		return nil, r.interrupted(err)
	}
	defer r.conversation.close()
	if command != nil {
		return r.runCommand(command)
	}
	if err := r.route(); err != nil {
		return nil, err
	}
	return r.answer()
}

// begin checks a turn and starts its clock.
func (e *Engine) begin(ctx context.Context, turn Turn) (r *run, end func(), err error) {
	r = &run{engine: e, setup: e.setup.Load(), start: time.Now()}
	if r.agent, err = r.setup.agent(turn.Agent); err != nil {
		return nil, nil, err
	}
	if r.turn, err = checkTurn(turn, r.agent); err != nil {
		return nil, nil, err
	}
	if r.contract, err = newContract(r.turn); err != nil {
		return nil, nil, err
	}
	var done func()
	if r.db, done, err = e.use(); err != nil {
		return nil, nil, err
	}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	stopClock := func() bool { return false }
	if r.turn.Timeout > 0 {
		stopClock = time.AfterFunc(r.turn.Timeout, func() { r.cancel(r.timeoutFailure()) }).Stop
	}
	return r, func() {
		stopClock()
		r.cancel(nil)
		r.releaseMCP()
		r.emitting.Lock()
		r.over = true
		r.emitting.Unlock()
		done()
	}, nil
}

func (r *run) timeoutFailure() *plugin.Failure {
	return &plugin.Failure{
		Reason:  plugin.Timeout,
		Message: fmt.Sprintf("no answer within the turn's timeout of %s", r.turn.Timeout),
		Hint:    "raise --timeout or agents.defaults.timeoutSeconds",
	}
}

// interrupted explains an error that may have come of waiting for another turn.
func (r *run) interrupted(err error) error {
	if failure, ok := errors.AsType[*plugin.Failure](err); ok && r.ctx.Err() != nil {
		return fmt.Errorf("the session's earlier turn is still running: %s; send /stop, or %s: %w", failure.Message, failure.Hint, context.DeadlineExceeded)
	}
	return err
}

// route finds the candidates, and loads what an agent's turn needs.
func (r *run) route() error {
	refs, notice, err := r.setup.chain(r.agent, cmp.Or(r.turn.Model, r.conversation.session.Model), r.turn.Fallbacks)
	if _, refused := errors.AsType[*RequestError](err); refused && r.turn.Model == "" && r.conversation.session.Model != "" {
		return invalid("%v; this session is pinned to %s, which /model default undoes", err, r.conversation.session.Model)
	} else if err != nil {
		return err
	}
	if r.candidates, err = r.setup.candidates(r.ctx, r.inquirer(), r.agent, refs, r.turn.AuthProfile); err != nil {
		return err
	}
	r.notify(notice)
	if r.turn.Plain {
		return nil
	}
	return r.equip()
}

// equip loads the agent's policy, skills and workspace files.
func (r *run) equip() (err error) {
	if r.policy, err = policy.Load(r.agent, r.setup.cfg.ApprovalFiles); err != nil {
		return &config.Error{Problem: err.Error()}
	}
	r.skills = skills.Load(r.setup.cfg, r.agent)
	r.workspace, err = prompt.ReadWorkspace(r.agent)
	if err := errors.Join(err, r.skills.Err); err != nil {
		return &config.Error{Problem: err.Error()}
	}
	r.notify(r.skills.Problems...)
	r.notify(r.workspace.Notices...)
	return nil
}

// answer runs the chain and commits its outcome.
func (r *run) answer() (*Result, error) {
	won, err := r.runChain()
	// A failed child may have been left to exit while the next candidate ran.
	r.engine.live.Await(func(key string) bool { return slices.Contains(r.dying, key) })
	if err != nil {
		r.commitFailure()
		return nil, err
	}
	result := won.result
	result.Provider, result.Model = won.candidate.provider, won.candidate.model
	result.FallbackUsed = won.candidate != r.candidates[0]
	err = r.commit(won)
	won.keep(err == nil)
	r.engine.log.Info("turn answered", "agent", r.agent.ID, "session", r.conversation.session.ID, "model", result.Ref(),
		"attempts", len(r.attempts), "ms", time.Since(r.start).Milliseconds())
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrNotStored, err)
	}
	return r.finish(&result), err
}

func (r *run) finish(result *Result) *Result {
	result.Agent, result.SessionKey, result.Attempts = r.agent.ID, r.turn.SessionKey, r.attempts
	if r.conversation != nil {
		result.SessionID = r.conversation.session.ID
	}
	result.DurationMs = time.Since(r.start).Milliseconds()
	r.emitting.Lock()
	defer r.emitting.Unlock()
	result.Notices = r.notices
	return result
}

func (r *run) emit(event Event) {
	r.emitting.Lock()
	defer r.emitting.Unlock()
	r.deliver(event)
}

func (r *run) deliver(event Event) {
	if r.over || r.turn.OnEvent == nil || r.turn.HideThinking && (event.Kind == Thinking || event.Kind == ThinkingEnd) {
		return
	}
	switch event.Kind {
	case Text, Thinking, ThinkingEnd:
		r.shown = true
	case Reset:
		r.shown = false
	}
	r.turn.OnEvent(event)
}

// withdraw takes back what the caller was shown, and reports whether it could.
func (r *run) withdraw() bool {
	r.emitting.Lock()
	defer r.emitting.Unlock()
	if r.shown && !r.turn.NoReset {
		r.deliver(Event{Kind: Reset})
	}
	return !r.shown
}

// notify tells the user each thing once.
func (r *run) notify(notices ...string) {
	const maxNotices = 100
	r.emitting.Lock()
	defer r.emitting.Unlock()
	for _, notice := range notices {
		if notice != "" && len(r.notices) < maxNotices && !slices.Contains(r.notices, notice) {
			r.notices = append(r.notices, notice)
			r.deliver(Event{Kind: Notice, Text: notice})
		}
	}
}

// thinking returns the level for a candidate: the turn's, the session's, the
// agent's, then the model's.
func (r *run) thinking(c *candidate) plugin.ThinkingLevel {
	return cmp.Or(r.turn.Thinking, r.conversation.session.Thinking, r.agent.Thinking, c.entry.Thinking)
}

// system returns the system prompt for a candidate, after its input transforms.
func (r *run) system(c *candidate) ([]plugin.Part, error) {
	parts := r.turn.System
	if !r.turn.Plain {
		catalog := ""
		if !c.isCLI() || !c.backend.cli.LoadsSkills {
			catalog = r.skills.Catalog()
		}
		parts = append([]plugin.Part{{Text: r.workspace.System(catalog)}}, parts...)
	}
	return rewriteParts(c.backend.input, parts)
}
