package google

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"example.com/pinch/plugin"
	"example.com/pinch/plugins/acp"
)

// maxLoads is how often one process loads its session. It grows by megabytes each time.
const maxLoads = 50

// A liveSession is a conversation over ACP. The protocol cannot change a system prompt
// or a history, so it changes the CLI's files, and has the CLI load them again.
type liveSession struct {
	agent  *acp.Session
	launch *plugin.Launch
	record *recordEditor
	// systemPrompt is what the files now hold.
	systemPrompt promptFiles
	loads        atomic.Int32
}

// A switchingSession is one whose system prompt can change without a load.
type switchingSession struct{ *liveSession }

func openLive(ctx context.Context, child plugin.Child, launch *plugin.Launch) (plugin.LiveSession, error) {
	s := &liveSession{launch: launch, systemPrompt: splitSystemPrompt(launch, launch.SystemPrompt)}
	var err error
	if s.record, err = newRecordEditor(launch); err != nil {
		return nil, err
	}
	if s.agent, err = acp.Connect(ctx, child, launch, backendQuirks()); err != nil {
		return nil, err
	}
	// The first load is by far the slowest, so a spare gets it over with.
	if launch.Prompt == nil || !hasPast(*launch.Prompt) {
		if err := s.load(ctx); err != nil {
			return nil, err
		}
	}
	if s.mayChangeMode() {
		return switchingSession{s}, nil
	}
	return s, nil
}

// Turn implements [plugin.LiveSession].
func (s *liveSession) Turn(ctx context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	rest, err := s.record.apply(prompt)
	if err == nil {
		err = s.bringUpToDate(ctx, splitSystemPrompt(s.launch, prompt.SystemPrompt), hasPast(prompt))
	}
	if err != nil {
		return plugin.Reply{}, err
	}
	reply, err := s.agent.Turn(ctx, rest, host)
	if err != nil {
		return reply, err
	}
	reply.WornOut = s.loads.Load() >= maxLoads
	return markCut(reply, s.record.path), nil
}

// bringUpToDate has the CLI take a system prompt, and the record if that has changed.
func (s *liveSession) bringUpToDate(ctx context.Context, systemPrompt promptFiles, recordChanged bool) error {
	switch {
	case recordChanged:
	case systemPrompt == s.systemPrompt:
		return nil
	case s.mayChangeMode() && systemPrompt.added == s.systemPrompt.added:
		return s.switchTo(ctx, systemPrompt)
	}
	if err := s.write(systemPrompt); err != nil {
		return err
	}
	err := s.load(ctx)
	if failure, ok := errors.AsType[*plugin.Failure](err); ok && recordChanged && failure.Reason == plugin.Unknown {
		return fmt.Errorf("%w: %w", plugin.ErrHistoryRefused, err)
	}
	return err
}

func (s *liveSession) write(systemPrompt promptFiles) error {
	s.systemPrompt = systemPrompt
	return systemPrompt.write(s.launch)
}

func (s *liveSession) load(ctx context.Context) error {
	s.loads.Add(1)
	return s.agent.Open(ctx)
}

// mayChangeMode reports whether the approval mode is of no consequence.
func (s *liveSession) mayChangeMode() bool {
	return s.launch.ReplacesSystemPrompt() && !s.launch.Policy.NativeTools()
}

// switchTo goes to another approval mode and back, since the CLI reads the file that
// replaces its system prompt at each such change.
func (s *liveSession) switchTo(ctx context.Context, systemPrompt promptFiles) error {
	if err := s.write(systemPrompt); err != nil {
		return err
	}
	if err := s.agent.SetMode(ctx, "autoEdit"); err != nil {
		return err
	}
	return s.agent.SetMode(ctx, "default")
}

// SwitchSystemPrompt implements [plugin.SystemPromptSwitcher].
func (s switchingSession) SwitchSystemPrompt(ctx context.Context, text string) error {
	systemPrompt := splitSystemPrompt(s.launch, text)
	if systemPrompt.added != s.systemPrompt.added {
		return errors.New("a system prompt with one of the CLI's placeholders cannot change during a turn")
	}
	return s.switchTo(ctx, systemPrompt)
}

// CanReplace implements [plugin.Reviser].
func (s *liveSession) CanReplace(id string) bool {
	return s.loads.Load() < maxLoads && s.record.canCutBefore(id)
}

// Interrupt implements [plugin.Reviser].
func (s *liveSession) Interrupt(ctx context.Context) error {
	if s.launch.Policy.Unrestricted() {
		return errors.New("the CLI would still run the other tools of the step, unasked")
	}
	return s.agent.Cancel(ctx)
}
