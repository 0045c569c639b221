package pinch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/pinch/internal/chain"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/session"
	"example.com/pinch/plugin"
)

// Run answers a turn and stores it. The error is a [*RequestError], a
// [*ChainError], a [*config.Error], one of this package's sentinels, the
// context's, or the store's. Only with [ErrNotStored] is there a result too.
func (e *Engine) Run(ctx context.Context, turn Turn) (_ *Result, err error) {
	defer exportError(&err)
	defer panics.Recover(&err)
	start, table := time.Now(), e.table.Load()
	req, err := turn.request(table)
	if err != nil {
		return nil, err
	}
	call, services, err := e.begin(ctx, table)
	if err != nil {
		return nil, err
	}
	defer call.end()
	ctx, stopClock := req.WithTimeout(call.ctx)
	defer stopClock()
	job := chain.Job{Request: req, Start: start, Feed: turn.feed(call.cancel), Approve: turn.approver(call.cancel)}
	defer job.Feed.Close()

	command := parseCommand(table, req)
	if command.name == "stop" {
		// It must not wait for the session, which the turn to stop holds.
		return e.stopCommand(job), nil
	}
	applyInlineThinking(req)
	e.calls.name(call, sessionOf(req))
	if job.Conversation, err = e.openConversation(ctx, services.Sessions, job); err != nil {
		return nil, err
	}
	defer job.Conversation.Close()
	if command.name != "" {
		return e.runCommand(ctx, services, job, command)
	}

	if err := e.equip(ctx, services, &job, job.Conversation.Session().Model); err != nil {
		return nil, err
	}
	defer job.Kit.Release(e.keepAlive)
	before := job.Conversation.Session()
	outcome, err := chain.New(services, job).Run(ctx)
	if isOneOff(before, outcome) {
		job.Kit.MarkOneOff()
	}
	return e.commit(job, outcome, err)
}

// openConversation waits for the session's earlier turns, and loads it.
func (e *Engine) openConversation(ctx context.Context, sessions session.Sessions, job chain.Job) (session.Conversation, error) {
	earlierTurn := "this session's earlier turn"
	conversation, err := sessions.Open(ctx, job.Request, func(holderPID int) {
		if holderPID != 0 {
			earlierTurn += fmt.Sprint(" in process ", holderPID)
		}
		job.Feed.Notify("waiting for " + earlierTurn)
	})
	if timeout, timedOut := errors.AsType[*plugin.Failure](err); timedOut {
		return nil, fmt.Errorf("%s is still running: %s; send /stop, or %s: %w", earlierTurn, timeout.Message, timeout.Hint, context.DeadlineExceeded)
	}
	if replaced := resetBy(conversation); replaced != "" {
		job.Feed.Notify(resetNotice)
		e.endProcesses(replaced)
	}
	return conversation, err
}

const resetNotice = "the session was reset by session.reset; its transcript is kept"

// resetBy returns the id of the session that session.reset has ended in favour of this one, or "".
func resetBy(conversation session.Conversation) string {
	if named, isNamed := conversation.(*session.Named); isNamed {
		return named.Replaces()
	}
	return ""
}

// equip gives a job its candidates and, unless it is a plain call, the agent's
// tools and instructions. Pinned is the model that /model has chosen, if any.
func (e *Engine) equip(ctx context.Context, services chain.Services, job *chain.Job, pinned string) error {
	req, router := job.Request, services.Router
	refs, notice, err := router.Chain(req.Agent, cmp.Or(req.Model, pinned), req.Fallbacks)
	if err != nil && req.Model == "" && pinned != "" {
		return request.Invalid("%v; this session is pinned to %s, which /model default undoes", err, pinned)
	} else if err != nil {
		return err
	}
	if job.Candidates, err = router.Candidates(ctx, req.Agent, refs, req.AuthProfile); err != nil {
		return err
	}
	job.Feed.Notify(notice)
	if req.Plain {
		return nil
	}
	if job.Kit, err = e.toolbox.Load(router.Config, req.Agent); err != nil {
		return err
	}
	job.Feed.Notify(job.Kit.Notices...)
	return nil
}

// commit stores what the chain came to, and returns it as the turn's result or error.
func (e *Engine) commit(job chain.Job, outcome chain.Result, chainErr error) (*Result, error) {
	// A failed CLI may have been left to exit while the next candidate ran.
	e.clis.AwaitFailed(job.Conversation.OwnerID())
	storeErr := job.Conversation.Commit(outcome.Turn)
	if chainErr != nil {
		if storeErr != nil {
			e.log.Error("cannot store a failed turn", "error", storeErr)
		}
		if errors.Is(chainErr, chain.ErrNoAnswer) {
			return nil, &ChainError{Attempts: exportAttempts(outcome.Attempts)}
		}
		return nil, chainErr
	}

	result := finish(job, exportAnswer(outcome))
	e.log.Info("turn answered", "agent", result.Agent, "session", result.SessionID, "model", result.Ref(),
		"attempts", len(result.Attempts), "ms", result.DurationMs)
	if storeErr != nil {
		// Its process holds a turn that the transcript lacks.
		e.clis.Discard(result.SessionID, outcome.Winner.Backend)
		return result, fmt.Errorf("%w: %w", ErrNotStored, storeErr)
	}
	return result, nil
}

// finish adds what every result says of its turn.
func finish(job chain.Job, result Result) *Result {
	result.Agent, result.SessionKey = job.Request.Agent.ID, job.Request.SessionKey
	if job.Conversation != nil {
		result.SessionID = job.Conversation.OwnerID()
	}
	result.Notices, result.DurationMs = job.Feed.Notices(), time.Since(job.Start).Milliseconds()
	return &result
}
