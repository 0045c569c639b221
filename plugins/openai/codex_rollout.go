package openai

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

const (
	// maxRolloutLine fits a prompt with all of its images.
	maxRolloutLine = 256 << 20
	// rolloutTail is how much of a rollout's end is read first.
	rolloutTail = 64 << 10
	// codexPromptMark starts the id that pinch gives each prompt. Codex records
	// the id, and does not send it to the model.
	codexPromptMark = "pinch-"
	// injectedTurnPrefix starts the turn id that Codex records for an injected item.
	injectedTurnPrefix = "auto-compact-"
	// maxRevertAge keeps the rollouts of pinch's reverts within the days that [codexHomes.rolloutsNear] looks at.
	maxRevertAge = 8 * time.Hour
)

// A rollout is a file in which Codex records a thread, one row a line.
type rollout struct{ id, home, path string }

// withSequels returns a thread's first rollout, and then the one that each revert
// began. A sequel refers to the rows that it keeps, and takes all new ones.
func (r rollout) withSequels() []rollout {
	first, _ := uuid.Parse(r.id)
	var sequels []rollout
	for path := range rolloutPathsNear(r.home, threadStart(first), r.id+"_*") {
		sequels = append(sequels, rollout{id: r.id, home: r.home, path: path})
	}
	slices.SortFunc(sequels, func(a, b rollout) int { return strings.Compare(a.sequelID(), b.sequelID()) })
	return append([]rollout{r}, sequels...)
}

// sequelID ends a sequel's name. It is of version 7, so unlike the local time before it, it never goes back.
func (r rollout) sequelID() string {
	id, _, _ := strings.Cut(r.path[strings.LastIndex(r.path, "_")+1:], ".")
	return id
}

// latest returns the rollout to which the thread's new rows go.
func (r rollout) latest() rollout {
	all := r.withSequels()
	return all[len(all)-1]
}

// findRollout returns a thread's first rollout, from any home that it may have run in.
func findRollout(ref plugin.SessionRef) (rollout, error) {
	id, err := uuid.Parse(ref.ID)
	if err != nil {
		return rollout{}, fmt.Errorf("%q is not the id of a Codex thread", ref.ID)
	}
	homes := findCodexHomes(ref.Env, ref.Dir, ref.StateDir)
	for found := range homes.rolloutsNear(threadStart(id), id.String()) {
		return found, nil
	}
	return rollout{}, fmt.Errorf("no rollout of thread %s in %s: %w", id, homes.own, fs.ErrNotExist)
}

func threadStart(id uuid.UUID) time.Time {
	// A version 7 id starts with 48 bits of Unix milliseconds.
	return time.UnixMilli(int64(binary.BigEndian.Uint64(id[:8]) >> 16))
}

// rolloutsNear yields the first rollouts from about the day of a time whose ids match a pattern.
func (h codexHomes) rolloutsNear(started time.Time, idPattern string) iter.Seq[rollout] {
	const idLength = 36
	return func(yield func(rollout) bool) {
		for _, home := range []string{h.own, h.linked, h.plain} {
			for path := range rolloutPathsNear(home, started, idPattern) {
				stem, _, _ := strings.Cut(filepath.Base(path), ".jsonl")
				isSequel := strings.Contains(stem, "_")
				if !isSequel && !yield(rollout{id: stem[max(0, len(stem)-idLength):], home: home, path: path}) {
					return
				}
			}
		}
	}
}

func rolloutPathsNear(home string, started time.Time, idPattern string) iter.Seq[string] {
	return func(yield func(string) bool) {
		// A rollout is filed under the local date of its start. Looking at three days
		// keeps the cost apart from the number of threads.
		for _, days := range []int{0, -1, 1} {
			folder := filepath.Join(home, "sessions", started.UTC().AddDate(0, 0, days).Format("2006/01/02"))
			names, _ := fs.Glob(os.DirFS(folder), "rollout-*-"+idPattern+".jsonl*")
			for _, name := range names {
				if !yield(filepath.Join(folder, name)) {
					return
				}
			}
		}
	}
}

// A rolloutRow holds what is read of any line.
type rolloutRow struct {
	// Timestamp is cut to milliseconds.
	Timestamp time.Time `json:"timestamp"`
	Payload   struct {
		Type       string `json:"type"`
		Role       string `json:"role"`
		Originator string `json:"originator"`
		// Error is why a turn failed.
		Error any `json:"error"`
		// ClientID is a prompt's id. A thread has it either here or in Item.
		ClientID string `json:"client_id"`
		Item     struct {
			Type     string `json:"type"`
			ClientID string `json:"client_id"`
		} `json:"item"`
		Metadata struct {
			TurnID string   `json:"turn_id"`
			Kinds  []string `json:"content_item_kinds"`
		} `json:"internal_chat_message_metadata_passthrough"`
	} `json:"payload"`
}

func (r *rolloutRow) writtenSince(t time.Time) bool {
	return !r.Timestamp.Before(t.Truncate(time.Millisecond))
}

// isPrompt tells a prompt from the notes that Codex also writes in the user's
// role. Releases that record no kinds have an event for the prompt.
func (r *rolloutRow) isPrompt() bool {
	typed := func(kind string) bool { return strings.HasPrefix(kind, "user.") }
	return r.Payload.Type == "user_message" || r.Payload.Role == "user" && slices.ContainsFunc(r.Payload.Metadata.Kinds, typed)
}

// isAnswered reports whether a row ends a turn that did not fail.
func (r *rolloutRow) isAnswered() bool {
	return r.Payload.Type == "task_complete" && r.Payload.Error == nil
}

// isInjected reports whether a row is an item of thread/inject_items.
func (r *rolloutRow) isInjected() bool {
	return strings.HasPrefix(r.Payload.Metadata.TurnID, injectedTurnPrefix)
}

// isUnmarkedPrompt reports whether a row is a prompt without an id of pinch's.
func (r *rolloutRow) isUnmarkedPrompt() bool {
	p := &r.Payload
	isPrompt := p.Type == "user_message" || p.Item.Type == "UserMessage"
	return isPrompt && !strings.HasPrefix(p.ClientID+p.Item.ClientID, codexPromptMark)
}

// scan visits the rows from an offset on, until visit returns false. It passes
// over a line that is cut short, as the first and the last may be.
func (r rollout) scan(offset int64, visit func(*rolloutRow) bool) error {
	file, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return err
	}
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxRolloutLine)
	for lines.Scan() {
		var row rolloutRow
		if !bytes.HasPrefix(lines.Bytes(), []byte("{")) || plugin.DecodeJSON(lines.Bytes(), &row) != nil {
			continue
		}
		if !visit(&row) {
			break
		}
	}
	return lines.Err()
}

// lastRowSince returns the last row that matches and was written at or after a time, or nil.
// It reads back from the end of the file only about as far as it has to.
func (r rollout) lastRowSince(since time.Time, matches func(*rolloutRow) bool) (*rolloutRow, error) {
	info, err := os.Stat(r.path)
	if err != nil {
		return nil, err
	}
	for tail := int64(rolloutTail); ; tail *= 4 {
		var found *rolloutRow
		var reachedOlder bool
		err := r.scan(max(0, info.Size()-tail), func(row *rolloutRow) bool {
			if !row.writtenSince(since) {
				reachedOlder = true
			} else if matches(row) {
				found = row
			}
			return true
		})
		if err != nil || found != nil || reachedOlder || tail >= info.Size() {
			return found, err
		}
	}
}

// codexSessions answers the engine's questions from rollouts.
type codexSessions struct{}

func (codexSessions) Check(ref plugin.SessionRef) error {
	found, err := findRollout(ref)
	if err != nil || ref.Answered.IsZero() {
		return err
	}
	found = found.latest()
	answer, err := found.lastRowSince(ref.Answered, func(row *rolloutRow) bool { return row.Payload.Type == "task_complete" })
	if err != nil || answer == nil {
		return cmp.Or(err, errors.New(found.path+" lacks the last answer"))
	}
	// Without a prompt to show that it arrived, that history would be sent again.
	last, err := found.lastRowSince(ref.Answered, func(row *rolloutRow) bool { return row.isInjected() || row.isPrompt() || row.isAnswered() })
	if last != nil && last.isInjected() {
		return errors.New(found.path + " ends with history that no turn went on from")
	}
	return err
}

// Received relies on Codex recording a prompt before it calls the model, and
// sending all that it has recorded when the thread is resumed, answered or not.
func (codexSessions) Received(ref plugin.SessionRef, since time.Time) bool {
	found, err := findRollout(ref)
	if err != nil {
		return false
	}
	prompt, _ := found.latest().lastRowSince(since, (*rolloutRow).isPrompt)
	return prompt != nil
}
