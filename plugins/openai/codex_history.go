package openai

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

// maxReverts bounds a thread's chain of rollouts. Each revert adds one and reads them
// all, so beyond this a new thread is quicker.
const maxReverts = 32

// codexAbilities leaves out ChangesSystemPrompt. Only a resume takes new instructions. With
// the newer models it adds them after the old ones, and it ends [codexSession.showsResponses].
func codexAbilities(launch plugin.Launch) plugin.SessionAbilities {
	// Strict mode has a smaller subset for fine-tuned models.
	takesSchema := isStrictSchema(launch.Schema) && !strings.HasPrefix(launch.Model, "ft:")
	return plugin.SessionAbilities{TakesHistory: true, TakesSchema: takesSchema, LateInstructions: true}
}

// A checkpoint is the start of a turn, which is all that Codex can revert a thread to.
type checkpoint struct {
	promptID, turnID string
	// total is Codex's count of tokens before the turn, which a revert also turns back.
	total plugin.Usage
	// results counts the prompt's tool results, and resultsDigest identifies them.
	// They were injected before the turn, so a revert leaves them in the thread.
	results       int
	resultsDigest [sha256.Size]byte
}

// checkpoints are the turns of this process that a thread still holds. The engine asks
// about them while a turn runs.
type checkpoints struct {
	mu      sync.Mutex
	list    []*checkpoint
	reverts int
	// interrupted says that the last one's turn was told to end.
	interrupted bool
}

func (c *checkpoints) add(point *checkpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.list, c.interrupted = append(c.list, point), false
}

func (c *checkpoints) indexOf(promptID string) int {
	return slices.IndexFunc(c.list, func(point *checkpoint) bool { return point.promptID == promptID })
}

func (c *checkpoints) canRevertTo(promptID string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reverts < maxReverts && c.indexOf(promptID) >= 0
}

// revertTo forgets a checkpoint and all later ones, and returns it.
func (c *checkpoints) revertTo(promptID string) (point *checkpoint, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.indexOf(promptID)
	if at < 0 {
		return nil, false
	}
	point, c.list = c.list[at], c.list[:at]
	c.reverts++
	return point, true
}

// interrupt returns the id of the running turn.
func (c *checkpoints) interrupt() (turnID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interrupted = true
	return c.list[len(c.list)-1].turnID
}

func (c *checkpoints) wasInterrupted() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.interrupted
}

// CanReplace implements [plugin.Reviser].
func (s *codexSession) CanReplace(id string) bool {
	if !s.checkpoints.canRevertTo(id) {
		return false
	}
	thread, err := uuid.Parse(s.threadID)
	return err == nil && time.Since(threadStart(thread)) < maxRevertAge
}

// Interrupt implements [plugin.Reviser]. The turn reads the response, and passes over it.
func (s *codexSession) Interrupt(context.Context) error {
	params := table{"threadId": s.threadID, "turnId": s.checkpoints.interrupt()}
	return plugin.WriteJSONLine(s.child, table{"id": "interrupt", "method": "turn/interrupt", "params": params})
}

// writeHistory makes the thread hold exactly what comes before a prompt's own text.
func (s *codexSession) writeHistory(prompt plugin.Prompt) (err error) {
	items := itemsBefore(prompt, s.toolNamespace)
	if prompt.Replaces != "" {
		items, err = s.revert(prompt.Replaces, items)
	}
	if err == nil && len(items) > 0 {
		err = s.call("thread/inject_items", table{"threadId": s.threadID, "items": items}, nil)
	}
	if isRefusal(err) {
		return fmt.Errorf("%w: %w", plugin.ErrHistoryRefused, err)
	}
	return err
}

// revert drops a prompt's turn and all that follows. It returns those of the items
// that the thread then lacks.
func (s *codexSession) revert(promptID string, items []responseItem) ([]responseItem, error) {
	point, found := s.checkpoints.revertTo(promptID)
	if !found || len(items) < point.results || digestOf(items[:point.results]) != point.resultsDigest {
		return nil, fmt.Errorf("%w: Codex can only go back to the start of a turn", plugin.ErrHistoryRefused)
	}
	if err := revertMarkOf(s.launch.StateDir, s.threadID).set(time.Now()); err != nil {
		return nil, err
	}
	s.total = point.total
	return items[point.results:], s.call("thread/revert", table{"threadId": s.threadID, "beforeTurnId": point.turnID}, nil)
}

func digestOf(items []responseItem) [sha256.Size]byte {
	hash := sha256.New()
	for _, item := range items {
		fmt.Fprintf(hash, "%q%q%q", item.Type, item.CallID, item.Output)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
