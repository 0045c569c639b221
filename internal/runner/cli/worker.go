package cli

import (
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/pinch/internal/bridge"
	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

// A worker is a CLI's process with its pass to the bridge. It belongs to one
// attempt or to one pool at a time.
type worker struct {
	process *clirun.Process
	// pass is nil without bundleMcp.
	pass    *bridge.Pass
	specKey string
	// launchID is the session id that the process was started with, if any.
	launchID string
	// stamp is that of the binding which the process holds.
	stamp string
	// systemPrompt and schema are those of its latest turn.
	systemPrompt, schema string
	// marks are the user's messages in its session, and revisions counts how often it was cut back to one.
	marks     []history.Mark
	revisions int
	// prompted is when the CLI's latest turn began.
	prompted time.Time
	// parked is a turn of the CLI that waits for the caller's tool results.
	parked *cliTurn
	// oneOff says that its latest turn had no session key and continued nothing.
	oneOff bool
	status Process
}

// startWorker starts a process. A nil prompt asks for one that can wait.
func (r *Runner) startWorker(spec *launchSpec, launch plugin.Launch, prompt *plugin.Prompt) (_ *worker, err error) {
	w := &worker{specKey: spec.key, launchID: launch.SessionID}
	if *spec.backend.Config.BundleMCP {
		if w.pass, err = r.bridge.Open(spec.tools.Bridged.Specs()); err != nil {
			return nil, err
		}
		w.pass.ToolMeta = spec.backend.ToolMeta
		spec.giveBridge(&launch, w.pass.URL, w.pass.Token)
	}
	if w.process, err = clirun.Start(r.Supervisor, spec.backend, spec.program.Path, launch, prompt); err != nil {
		w.closePass()
		return nil, err
	}
	w.status = Process{PID: w.process.PID(), Model: spec.model}
	return w, nil
}

// assignTo marks the process as a session's, so that whichever pinch erases the
// session can end it.
func (w *worker) assignTo(in runner.Input) {
	if w.status.SessionID == "" {
		w.status.Agent, w.status.SessionKey, w.status.SessionID = in.Agent, in.SessionKey, in.SessionID
		// On a full disk the process still ends when it has been idle.
		_ = w.process.Label(in.OwnerID)
	}
}

func (w *worker) token() string {
	if w.pass == nil {
		return ""
	}
	return w.pass.Token
}

// Alive implements pool.Member.
func (w *worker) Alive() bool { return w.process.Alive() && (w.parked == nil || !w.parked.ended()) }

// Close implements pool.Member.
func (w *worker) Close() {
	if w.parked != nil {
		w.parked.abandon()
	}
	w.process.Close()
	w.closePass()
}

func (w *worker) closePass() {
	if w.pass != nil {
		w.pass.Close()
	}
}

func workerKey(sessionID, backend string) string { return sessionID + "\x00" + backend }

func keyOf(in runner.Input) string { return workerKey(in.SessionID, in.Candidate.Backend.ID) }

// failedKeyOf files a summary's process under the session that it is for, whose turn waits for its exit.
func failedKeyOf(in runner.Input) string { return workerKey(in.OwnerID, in.Candidate.Backend.ID) }

func ofSessions(ids ...string) func(key string) bool {
	return func(key string) bool {
		sessionID, _, _ := strings.Cut(key, "\x00")
		return slices.Contains(ids, sessionID)
	}
}

// takeOver plans an attempt, and returns the session's live process if the plan
// can use it. If it is to be resumed by a new process, any other has ended by then,
// so that the new one has its files to itself.
func (r *Runner) takeOver(in runner.Input, spec *launchSpec) (*worker, history.Plan, error) {
	key := keyOf(in)
	r.failed.Await(func(other string) bool { return other == failedKeyOf(in) })
	w, _ := r.idle.Take(key)
	if w != nil && w.isOutdated(in.Binding, spec) {
		w.Close()
		w = nil
	}
	var plan history.Plan
	// A plugin's hooks run here, while nobody else knows of the worker.
	err := panics.Catch(func() (err error) {
		plan, err = decide(in, spec, w)
		return err
	})
	switch {
	case w == nil:
	case err != nil:
		w.Close()
	case !plan.Resumes():
		r.retire(in, w)
	default:
		return w, plan, nil
	}
	return nil, plan, err
}

// isOutdated reports whether a setting has changed, or another pinch has moved the session on.
func (w *worker) isOutdated(binding history.Binding, spec *launchSpec) bool {
	return w.specKey != spec.key || w.schema != string(spec.launch.Schema) || w.stamp != binding.Stamp || binding.Sent != history.Sent{}
}

// retire ends a worker, if there is one, without making the turn wait.
func (r *Runner) retire(in runner.Input, w *worker) {
	if w != nil {
		r.idle.Retire(keyOf(in), w)
	}
}

// endFailed ends the process of a failed attempt. One that has no tools of its own
// and failed openly can do no harm while it exits, so the next candidate need not
// wait for it.
func (r *Runner) endFailed(in runner.Input, w *worker, spec *launchSpec, err error) {
	w.process.Terminate()
	failure, _ := errors.AsType[*plugin.Failure](err)
	harmless := spec.backend.EnforcesPolicy && !spec.launch.Policy.NativeTools()
	if harmless && failure != nil && failure.Reason != plugin.Timeout {
		r.failed.Retire(failedKeyOf(in), w)
	} else {
		w.Close()
	}
}

// AwaitFailed returns once the processes of a session's failed attempts have exited.
func (r *Runner) AwaitFailed(sessionID string) { r.failed.Await(ofSessions(sessionID)) }

// Discard implements [runner.SessionKeeper].
func (r *Runner) Discard(sessionID string, backend *route.Backend) {
	discarded := workerKey(sessionID, backend.ID)
	r.idle.Drop(func(key string) bool { return key == discarded })
}

// EndSessions ends this runner's idle processes of some sessions, and waits for that.
func (r *Runner) EndSessions(ids ...string) {
	r.idle.Drop(ofSessions(ids...))
	r.idle.Await(ofSessions(ids...))
}

// IsAnswering reports whether the process of a CLI session is in an attempt.
func (r *Runner) IsAnswering(cliSessionID string) bool {
	for w := range r.answering.Range {
		if cliSessionID != "" && w.(*worker).launchID == cliSessionID {
			return true
		}
	}
	return false
}
