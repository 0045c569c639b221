package pinch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/pinch/internal/chain"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/session"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// SessionInfo describes a stored conversation.
type SessionInfo struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	// Key is empty for a conversation that its client resends.
	Key     string    `json:"key,omitzero"`
	Account string    `json:"account,omitzero"`
	Channel string    `json:"channel"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// Ended is when the session was reset.
	Ended    time.Time `json:"ended,omitzero"`
	Messages int       `json:"messages"`
	// Model is who answered last. PinnedModel and Thinking are set by chat commands.
	Model       string               `json:"model,omitzero"`
	PinnedModel string               `json:"pinnedModel,omitzero"`
	Thinking    plugin.ThinkingLevel `json:"thinking,omitzero"`
	Usage       plugin.Usage         `json:"usage"`
	// CLISessions maps a backend to its own id for the conversation.
	CLISessions map[string]string `json:"cliSessions,omitzero"`
}

func describeSession(s *store.Session) SessionInfo {
	info := SessionInfo{
		ID: s.ID, Agent: s.Agent, Key: s.Key, Account: s.Account, Channel: s.Channel, Created: s.Created, Updated: s.Updated, Ended: s.Ended,
		Messages: s.Last, Model: s.LastModel, PinnedModel: s.Model, Thinking: s.Thinking, Usage: s.Usage,
	}
	for backend, binding := range s.Bindings {
		if id := binding.ResumableID(); id != "" {
			if info.CLISessions == nil {
				info.CLISessions = map[string]string{}
			}
			info.CLISessions[backend] = id
		}
	}
	return info
}

// A SessionFilter chooses sessions. The zero value lists every current one.
type SessionFilter struct {
	Agent string
	// Ended includes sessions that have been reset.
	Ended bool
	Limit int
}

// Sessions lists stored conversations, the latest used first.
func (e *Engine) Sessions(filter SessionFilter) ([]SessionInfo, error) {
	call, services, err := e.begin(context.Background(), e.table.Load())
	if err != nil {
		return nil, err
	}
	defer call.end()
	sessions, err := services.Sessions.List(store.Filter{Agent: filter.Agent, Ended: filter.Ended, Limit: filter.Limit})
	infos := make([]SessionInfo, len(sessions))
	for i := range sessions {
		infos[i] = describeSession(&sessions[i])
	}
	return infos, err
}

// A Transcript is a stored conversation.
type Transcript struct {
	SessionInfo
	// Summary is what models are sent in place of the messages up to SummarySeq.
	Summary    string          `json:"summary,omitzero"`
	SummarySeq int             `json:"summarySeq,omitzero"`
	Entries    []StoredMessage `json:"entries"`
	// Turns includes those that nobody answered.
	Turns []TurnRecord `json:"turns"`
}

// A StoredMessage is a message of a transcript.
type StoredMessage struct {
	// Seq counts from 1.
	Seq int       `json:"seq"`
	At  time.Time `json:"at"`
	// Follows is zero, but at a fork in a conversation that its client resends, such as an
	// edit or a regenerate. There it is the Seq of the earlier message that this one follows.
	Follows int `json:"follows,omitzero"`
	// Model is the ref of the model that wrote it, if that is known.
	Model string `json:"model,omitzero"`
	// BegunBy lists the other models whose text it starts with, which broke off in a stream.
	BegunBy []string `json:"begunBy,omitzero"`
	plugin.Message
}

// A TurnRecord is how one turn went.
type TurnRecord struct {
	At time.Time `json:"at"`
	// Seq is the session's last message once the turn had ended.
	Seq        int          `json:"seq"`
	Model      string       `json:"model"`
	Answered   bool         `json:"answered"`
	DurationMs int64        `json:"durationMs"`
	Usage      plugin.Usage `json:"usage"`
	Attempts   []Attempt    `json:"attempts"`
}

// beginFor is begin for a call about one agent.
func (e *Engine) beginFor(ctx context.Context, agentID string) (*call, chain.Services, config.Agent, error) {
	table := e.table.Load()
	agent, err := table.Agent(agentID)
	if err != nil {
		return nil, chain.Services{}, agent, err
	}
	call, services, err := e.begin(ctx, table)
	return call, services, agent, err
}

// Transcript returns a session with its last so many messages, or all for zero.
// The name is its id, or its key. A key means the session without an account if
// there is one, and else that of the one account that has it.
func (e *Engine) Transcript(agent, name string, last int) (_ *Transcript, err error) {
	defer exportError(&err)
	call, services, found, err := e.beginFor(context.Background(), agent)
	if err != nil {
		return nil, err
	}
	defer call.end()
	stored, err := services.Sessions.Find(found.ID, name)
	if err != nil {
		return nil, err
	}
	return readTranscript(services.Sessions, stored, last)
}

func readTranscript(sessions session.Sessions, stored *store.Session, last int) (t *Transcript, err error) {
	db := sessions.Store
	t = &Transcript{SessionInfo: describeSession(stored), SummarySeq: stored.SummarySeq}
	if t.Summary, err = db.Summary(stored); err != nil {
		return nil, err
	}
	after := max(0, stored.Last-cmp.Or(last, stored.Last))
	for m, err := range db.Newest(stored.ID, after, stored.Last) {
		if err != nil {
			return nil, err
		}
		t.Entries = append(t.Entries, StoredMessage{Seq: m.Seq, At: m.At, Follows: m.Follows, Model: m.Model, Message: m.Message})
	}
	slices.Reverse(t.Entries)

	rows, err := db.Turns(stored.ID, last)
	for _, row := range rows {
		turn := TurnRecord{At: row.At, Seq: row.Seq, Model: row.Model, Answered: row.Answered, DurationMs: row.DurationMs, Usage: row.Usage}
		if err := plugin.DecodeJSON(row.Attempts, &turn.Attempts); err != nil {
			return nil, err
		}
		if row.Seq > after || after == 0 {
			t.Turns = append(t.Turns, turn)
		}
		if index := row.Seq - after - 1; turn.Answered && index >= 0 && index < len(t.Entries) {
			t.Entries[index].BegunBy = earlierAuthors(turn)
		}
	}
	return t, err
}

func earlierAuthors(turn TurnRecord) (refs []string) {
	for _, attempt := range turn.Attempts {
		if ref := attempt.Ref(); attempt.Wrote > 0 && ref != turn.Model && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// ResetSession starts a named session anew, like /new. The old transcript is kept.
func (e *Engine) ResetSession(ctx context.Context, agent, name string) (err error) {
	defer exportError(&err)
	call, services, found, err := e.beginFor(ctx, agent)
	if err != nil {
		return err
	}
	defer call.end()
	endedID, err := services.Sessions.Reset(call.ctx, found.ID, name)
	if err == nil {
		e.endProcesses(endedID)
	}
	return err
}

// An Import names a session that a CLI ran outside pinch, and what to call it here.
type Import struct {
	// Backend defaults to the preferred one that can read its CLI's transcripts.
	Backend string
	// ID is the CLI's id for the session. Empty takes the newest one of Dir.
	ID  string
	Dir string

	Agent string
	// SessionKey defaults to "import-" and the start of the CLI's id. It must
	// not name a session that has messages.
	SessionKey string
	Channel    string
}

// ImportSession copies a CLI's session into a new one of ours, which any model
// can then continue. The CLI's own file is only read.
func (e *Engine) ImportSession(ctx context.Context, from Import) (_ *SessionInfo, err error) {
	defer exportError(&err)
	call, services, agent, err := e.beginFor(ctx, from.Agent)
	if err != nil {
		return nil, err
	}
	defer call.end()
	transcript, err := readCLISession(services.Router.Table, from)
	if err != nil {
		return nil, err
	}
	caller := request.Caller{SessionKey: cmp.Or(from.SessionKey, "import-"+transcript.ID[:min(8, len(transcript.ID))]), Channel: from.Channel}
	if err := caller.Check(agent.ID); err != nil {
		return nil, err
	}
	imported, err := services.Sessions.Import(call.ctx, agent.ID, caller, transcript)
	if err != nil {
		return nil, err
	}
	return new(describeSession(&imported)), nil
}

func readCLISession(table *route.Table, from Import) (*plugin.Transcript, error) {
	for _, b := range table.CLIs() {
		if b.CLI.ReadTranscript == nil || from.Backend != "" && from.Backend != b.ID {
			continue
		}
		transcript, err := b.CLI.ReadTranscript(plugin.SessionRef{ID: from.ID, Dir: from.Dir, StateDir: b.StateDir, Env: table.CLIEnv(b, "")})
		if err != nil {
			return nil, request.NotFound("%v", err)
		}
		if transcript.Summary == "" && len(transcript.Messages) == 0 {
			return nil, request.Invalid("session %s holds no conversation", transcript.ID)
		}
		return transcript, nil
	}
	return nil, request.NotFound("backend %q cannot read its CLI's sessions; leave it out to use one that can", from.Backend)
}

// UsageTotal sums one model's turns on one day.
type UsageTotal struct {
	// Day is YYYY-MM-DD in local time.
	Day   string `json:"day"`
	Model string `json:"model"`
	Turns int    `json:"turns"`
	// Failed counts turns that nobody answered, under the model tried last.
	Failed int `json:"failed"`
	// Failovers counts turns that this model answered in another's place.
	Failovers int          `json:"failovers"`
	Usage     plugin.Usage `json:"usage"`
	MeanMs    int64        `json:"meanMs"`
	MaxMs     int64        `json:"maxMs"`
}

// Usage returns the ledger since a time, by day and model.
func (e *Engine) Usage(since time.Time) ([]UsageTotal, error) {
	call, services, err := e.begin(context.Background(), e.table.Load())
	if err != nil {
		return nil, err
	}
	defer call.end()
	rows, err := services.Sessions.Store.Totals(since)
	totals := make([]UsageTotal, len(rows))
	for i, row := range rows {
		totals[i] = UsageTotal(row)
	}
	return totals, err
}
