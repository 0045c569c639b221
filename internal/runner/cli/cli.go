// Package cli runs attempts on CLI backends. It owns every CLI process: those that
// answer, those that wait for a session's next turn or for a client's tool, and spares.
package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"example.com/pinch/internal/bridge"
	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/pool"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

const (
	// openCallID stands for the id of a session that is parked on a tool call. Such
	// a session is only ever continued by its process, so the real id is not needed.
	openCallID = "open-call"
	// versionTimeout bounds how long the next candidate waits for a failed CLI's version.
	versionTimeout = 5 * time.Second
)

// Options are a runner's fixed parts.
type Options struct {
	StateDir string
	// KeepAlive keeps processes between turns, and spares for new conversations.
	KeepAlive  bool
	Supervisor *proc.Supervisor
	Lanes      *lane.Lanes
	Log        *slog.Logger
}

// A Runner implements [runner.SessionKeeper].
type Runner struct {
	Options
	config atomic.Pointer[config.Config]
	bridge *bridge.Bridge
	queue  queue

	// idle and failed are keyed by session and backend, and spares by launch spec.
	// failed holds only processes that are exiting.
	idle, failed, spares pool.Pool[*worker]
	// answering maps each worker that is in an attempt to its Process.
	answering sync.Map
	// weighing keeps the waiting processes to their memory budget.
	weighing pool.Patrol

	// mu guards the start of spares.
	mu       sync.Mutex
	closed   bool
	starting map[string]bool
	starts   sync.WaitGroup
	// conversed holds, by launch spec, the latest turn that was no one-off.
	conversed map[string]time.Time
}

// New returns a runner that has started nothing. Call Configure before any other method.
func New(options Options) *Runner {
	r := &Runner{Options: options, bridge: bridge.New(), queue: newQueue(), starting: map[string]bool{}, conversed: map[string]time.Time{}}
	r.weighing.Check = r.keepToBudget
	return r
}

// Configure applies a config's limits on processes, and ends the spares of the last one.
func (r *Runner) Configure(cfg *config.Config) {
	r.config.Store(cfg)
	r.spares.Clear()
}

// Close ends every process, and waits for that. No attempt may be running.
func (r *Runner) Close() error {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.starts.Wait()
	r.weighing.Close()

	var closing sync.WaitGroup
	closing.Go(r.idle.Close)
	closing.Go(r.failed.Close)
	closing.Go(r.spares.Close)
	closing.Wait()
	return r.bridge.Close()
}

// Run sends the input to the session's live process, a spare or a new one.
func (r *Runner) Run(ctx context.Context, in runner.Input, host runner.Host) (runner.Outcome, error) {
	leave, err := r.waitInLine(ctx, in.Candidate.Backend.CLI, host)
	if err != nil {
		return runner.Outcome{}, runner.Internal(err)
	}
	defer leave()
	spec, err := r.launchSpec(ctx, in.Brief, schemaOf(in.Params))
	if err != nil {
		return runner.Outcome{}, err
	}
	for {
		w, plan, err := r.takeOver(in, spec)
		if err != nil {
			return runner.Outcome{}, runner.Internal(err)
		}
		outcome, err := r.send(ctx, w, in, spec, plan, host)
		if !errors.Is(err, plugin.ErrHistoryRefused) || ctx.Err() != nil || spec.isLastResort {
			return outcome, err
		}
		// A new session may take what an old one did not, and any takes a block of text.
		r.Log.Warn("a CLI did not take the history", "model", spec.model, "session", in.OwnerID)
		in.Lost = "history-refused"
		if !plan.Resumes() {
			spec = spec.withPlainPrompt()
		}
	}
}

// send carries out a plan. The worker is the session's live one, or nil.
func (r *Runner) send(ctx context.Context, w *worker, in runner.Input, spec *launchSpec, plan history.Plan, host runner.Host) (runner.Outcome, error) {
	message, err := compose(in, spec, plan)
	if err == nil {
		err = host.Sending(spec.dispatch(plan))
	}
	if err != nil {
		r.retire(in, w)
		return runner.Outcome{}, runner.Internal(err)
	}
	if w, err = r.connect(w, spec, plan, message.prompt, host); err != nil {
		return runner.Outcome{}, err
	}
	w.assignTo(in)

	outcome, err := r.converse(ctx, w, in, message, host, clirun.Deadlines{
		Silence:   spec.backend.Silence(plan.Resumes(), in.TurnTimeout),
		FirstByte: in.FirstByteLimit(false),
		Stall:     in.Candidate.Backend.Settings.Timeout,
		Resume:    plan.Resumes(),
	})
	if err != nil {
		r.endFailed(in, w, spec, err)
		return runner.Outcome{}, withVersion(ctx, spec, err)
	}
	outcome.Binding = w.bind(plan, outcome.Reply.SessionID, spec)
	// The client's next history will have the answer as it was given, and not what pinch said to get it.
	canDropNotes := message.hasNotes && w.process.CanReplace(message.prompt.ID)
	outcome.Binding.Replaced = in.Conversation.Resent && (canDropNotes || outcome.Reply.KeptOtherwise)
	r.release(in, w, outcome.Binding.SessionID != "" && !outcome.Reply.WornOut)
	if w.process.Live() && !isAside(in) && !spec.isLastResort {
		r.restock(spec, in, plan.Resumes())
	}
	return outcome, nil
}

// isAside reports whether the attempt is pinch's own question, which no other follows.
func isAside(in runner.Input) bool { return in.OwnerID != in.SessionID }

// connect returns the process for an attempt: the live one if there is one, else a
// spare or a new one.
func (r *Runner) connect(live *worker, spec *launchSpec, plan history.Plan, prompt plugin.Prompt, host runner.Host) (w *worker, err error) {
	w = live
	limit := spec.launch.Abilities.MaxLiveHistory
	if !plan.Resumes() && (limit == 0 || len(prompt.History) <= limit) {
		w, _ = r.spares.Take(spec.key)
	}
	reused := w != nil
	if !reused {
		launch := spec.launchFor(plan.ResumeID, &prompt)
		if w, err = r.startWorker(spec, launch, &prompt); err != nil {
			if len(prompt.History) > 0 {
				// The plugin may have written it, and it must be erased with the conversation.
				announceSession(host, launch.SessionID)
			}
			return nil, err
		}
	}
	host.Connected(runner.Process{Token: w.token(), Reused: reused, MayPrintErrors: w.process.Buffered()})
	announceSession(host, w.launchID)
	return w, nil
}

// announceSession tells the host of a CLI's id for its session, if it is one that can be handed back.
func announceSession(host runner.Host, id string) {
	if usableID(id) {
		host.Emit(plugin.Event{Kind: plugin.SessionOpened, Text: id})
	}
}

// bind returns the binding of a worker that has answered, and notes that it is the one that the process holds.
func (w *worker) bind(plan history.Plan, sessionID string, spec *launchSpec) *history.Binding {
	binding := plan.Answered
	switch {
	case w.parked != nil:
		binding.SessionID, binding.OpenCall = openCallID, true
	case clirun.CanResume(spec.backend.Config) && usableID(sessionID):
		binding.SessionID = sessionID
	}
	w.stamp = rand.Text()
	binding.Stamp, binding.AnsweredMs = w.stamp, w.prompted.UnixMilli()
	return &binding
}

// usableID refuses an id from a CLI that could be taken for a flag or a path
// when it is handed back.
func usableID(id string) bool {
	const maxBytes = 256
	unsafe := func(r rune) bool { return r == '/' || r == '\\' || unicode.IsControl(r) }
	return id != "" && len(id) <= maxBytes && id[0] != '-' && !strings.Contains(id, "..") && !strings.ContainsFunc(id, unsafe)
}

// withVersion names the version of a CLI that started and then refused to run,
// as one does that does not know a flag. A refused history stays one, as the engine tries again.
func withVersion(ctx context.Context, spec *launchSpec, err error) error {
	failure, _ := errors.AsType[*plugin.Failure](err)
	if failure == nil || failure.Reason != plugin.Unavailable || !spec.backend.TellsVersion() || errors.Is(err, plugin.ErrHistoryRefused) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	named := *failure
	if version, err := spec.program.Version(ctx); err == nil {
		named.Message = "version " + version + " " + named.Message
	}
	named.Hint = cmp.Or(named.Hint, "update "+spec.program.Path+", or take a flag that it does not know out of "+spec.backend.Key("args"))
	return &named
}

// Preview implements [runner.Runner].
func (r *Runner) Preview(ctx context.Context, in runner.Input) (preview runner.Preview, err error) {
	spec, err := r.launchSpec(ctx, in.Brief, schemaOf(in.Params))
	if err != nil {
		return preview, err
	}
	if preview.Plan, err = decide(in, spec, nil); err != nil {
		return preview, err
	}
	message, err := compose(in, spec, preview.Plan)
	if err != nil {
		return preview, err
	}
	// Prepare would write the history into a session.
	message.prompt.History, message.prompt.Results = nil, nil
	launch := spec.launchFor(preview.Plan.ResumeID, &message.prompt)
	if *spec.backend.Config.BundleMCP {
		spec.giveBridge(&launch, "http://127.0.0.1:0/mcp", "unused")
	}
	args, prepared, err := clirun.Preview(r.Supervisor, spec.backend, launch, message.prompt)
	preview.Argv, preview.Env = append([]string{spec.program.Path}, args...), prepared.Env
	return preview, err
}

// Compact implements [runner.SessionKeeper].
func (r *Runner) Compact(ctx context.Context, in runner.Input) (asked bool, err error) {
	spec, err := r.launchSpec(ctx, in.Brief, nil)
	if err != nil {
		return false, err
	}
	w, plan, err := r.takeOver(in, spec)
	if err != nil || !plan.Resumes() || plan.Replaces != "" {
		r.retire(in, w)
		return false, err
	}
	if w == nil {
		w, err = r.startWorker(spec, spec.launchFor(plan.ResumeID, nil), nil)
		if errors.Is(err, clirun.ErrNotLive) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		w.stamp, w.systemPrompt = in.Binding.Stamp, spec.launch.SystemPrompt
		w.assignTo(in)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	asked, err = w.process.Compact(ctx, compactionHost{cancel})
	r.release(in, w, err == nil)
	return asked, err
}

// A compactionHost shows no text and allows no tool. It gives up at the first failure.
type compactionHost struct{ cancel context.CancelCauseFunc }

func (h compactionHost) Emit(event plugin.Event) {
	if event.Kind == plugin.Retrying && event.Failure != nil {
		h.cancel(event.Failure)
	}
}

func (compactionHost) PermitWhile(context.Context, plugin.ToolUse) plugin.Verdict {
	return plugin.Verdict{Why: noTurn}
}

func (compactionHost) Serves(string) bool { return false }
