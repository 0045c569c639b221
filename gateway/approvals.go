package gateway

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/gatewayapi"
)

// answerTime is how long a question waits. Silence is then a no.
const answerTime = 2 * time.Minute

// approvals holds the questions that wait for a person. Whoever has the token
// may answer one, and the first answer counts.
type approvals struct {
	mu      sync.Mutex
	pending []*question
	// watchers counts the open pages.
	watchers int
	// changed is closed and replaced when pending changes.
	changed chan struct{}
}

type question struct {
	gatewayapi.Question
	answer chan bool
}

func newApprovals() *approvals { return &approvals{changed: make(chan struct{})} }

// ask puts a question to the turn's own client, if that can ask, and to any open
// page. With neither, it denies at once.
func (a *approvals) ask(ctx context.Context, approval pinch.Approval, client *lineStream) bool {
	q := &question{
		Question: gatewayapi.Question{ID: rand.Text(), Approval: approval, Expires: time.Now().Add(answerTime)},
		answer:   make(chan bool, 1),
	}
	if !a.add(q, client != nil) {
		return false
	}
	defer a.take(q.ID)
	if client != nil {
		client.send(gatewayapi.Line{Question: &q.Question})
		defer client.send(gatewayapi.Line{Settled: q.ID})
	}
	select {
	case allow := <-q.answer:
		return allow
	case <-ctx.Done():
	case <-time.After(answerTime):
	}
	return false
}

// add refuses a question that nobody is there to see.
func (a *approvals) add(q *question, clientAsks bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !clientAsks && a.watchers == 0 {
		return false
	}
	a.pending = append(a.pending, q)
	a.announce()
	return true
}

// take returns nil for a question that no longer waits.
func (a *approvals) take(id string) *question {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.pending, func(q *question) bool { return q.ID == id })
	if i < 0 {
		return nil
	}
	q := a.pending[i]
	a.pending = slices.Delete(a.pending, i, i+1)
	a.announce()
	return q
}

func (a *approvals) announce() {
	close(a.changed)
	a.changed = make(chan struct{})
}

func (a *approvals) snapshot() (questions gatewayapi.Questions, changed <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, q := range a.pending {
		questions.Pending = append(questions.Pending, q.Question)
	}
	return questions, a.changed
}

func (a *approvals) list(w http.ResponseWriter, _ *http.Request) {
	questions, _ := a.snapshot()
	writeAPIJSON(w, http.StatusOK, questions)
}

// watch streams the list now and whenever it changes. While it does, a person is
// taken to be there.
func (a *approvals) watch(w http.ResponseWriter, r *http.Request) {
	// Repeating the list keeps proxies from closing a quiet stream.
	const repeatTime = 25 * time.Second
	a.addWatchers(1)
	defer a.addWatchers(-1)
	ctx, stream := startLines(r.Context(), w)
	defer stream.close()
	for ctx.Err() == nil {
		questions, changed := a.snapshot()
		stream.send(questions)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(repeatTime):
		}
	}
}

func (a *approvals) addWatchers(count int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watchers += count
}

func (a *approvals) answer(w http.ResponseWriter, r *http.Request) {
	var answer gatewayapi.Answer
	if !readControl(w, r, &answer) {
		return
	}
	q := a.take(r.PathValue("id"))
	if q == nil {
		writeError(w, r, http.StatusNotFound, "this question no longer waits: it was answered, it expired, or its turn ended")
		return
	}
	q.answer <- answer.Allow
	writeAPIJSON(w, http.StatusOK, answer)
}
