// Package lane lets one holder at a time through, in arrival order, across
// goroutines and processes.
package lane

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// pollInterval is how often a waiter looks at another process's lock. A
// blocking lock could be neither cancelled nor ordered.
const pollInterval = 5 * time.Millisecond

// Lanes is a set of named lanes whose lock files share a folder.
type Lanes struct {
	dir    string
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	// Blocked senders on a channel are served in order.
	slot  chan struct{}
	users int
}

// New returns the lanes of a folder, which must exist.
func New(dir string) *Lanes { return &Lanes{dir: dir, queues: map[string]*queue{}} }

// Enter waits for the lane. If it has to wait it calls onWait, unless that is nil, once.
func (l *Lanes) Enter(ctx context.Context, name string, onWait func()) (leave func(), err error) {
	return l.EnterUnlessCrowded(ctx, name, math.MaxInt, onWait)
}

// ErrCrowded refuses one more waiter than a lane may have.
var ErrCrowded = errors.New("too many are waiting")

// EnterUnlessCrowded is [Lanes.Enter] for a lane at which at most maxWaiting wait in this process.
func (l *Lanes) EnterUnlessCrowded(ctx context.Context, name string, maxWaiting int, onWait func()) (leave func(), err error) {
	if onWait == nil {
		onWait = func() {}
	}
	onWait = sync.OnceFunc(onWait)
	q, ahead, quit := l.join(name)
	if ahead > maxWaiting {
		quit()
		return nil, ErrCrowded
	}
	select {
	case q.slot <- struct{}{}:
	default:
		onWait()
		select {
		case q.slot <- struct{}{}:
		case <-ctx.Done():
			quit()
			return nil, context.Cause(ctx)
		}
	}
	path := l.path(name)
	ticket := fmt.Sprintf("%s.%019d.%d", path, time.Now().UnixNano(), os.Getpid())
	unlock, err := tryInTurn(path, ticket)
	if unlock == nil && err == nil {
		onWait()
		unlock, err = waitInLine(ctx, path, ticket)
	}
	if err != nil {
		<-q.slot
		quit()
		return nil, err
	}
	// The file only names the holder, so a full disk is no reason to give the lane up.
	_ = os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())), 0o600)
	return func() {
		unlock()
		<-q.slot
		quit()
	}, nil
}

// Holder returns the id of the process that has entered a lane, or zero if that is unknown.
func (l *Lanes) Holder(name string) int {
	text, _ := os.ReadFile(l.path(name))
	pid, _ := strconv.Atoi(string(text))
	return pid
}

// TryEnter returns nil if the lane is taken.
func (l *Lanes) TryEnter(name string) (leave func(), err error) { return TryLock(l.path(name)) }

// Sweep removes the files that killed processes left.
func (l *Lanes) Sweep() {
	entries, _ := os.ReadDir(l.dir)
	for _, entry := range entries {
		// A new file may be one that its maker is about to lock.
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Second {
			continue
		}
		if unlock, _ := TryLock(filepath.Join(l.dir, entry.Name())); unlock != nil {
			unlock()
		}
	}
}

// join also returns how many are ahead in the queue, its holder included.
func (l *Lanes) join(name string) (q *queue, ahead int, quit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q = l.queues[name]
	if q == nil {
		q = &queue{slot: make(chan struct{}, 1)}
		l.queues[name] = q
	}
	q.users++
	return q, q.users - 1, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		q.users--
		if q.users == 0 {
			delete(l.queues, name)
		}
	}
}

// path hashes the name, which comes from outside and must not name a path.
func (l *Lanes) path(name string) string {
	sum := sha256.Sum256([]byte(name))
	return filepath.Join(l.dir, hex.EncodeToString(sum[:16]))
}

// waitInLine holds a ticket, which is named after its arrival, until it has the lock.
func waitInLine(ctx context.Context, path, ticket string) (unlock func(), err error) {
	giveBack, err := TryLock(ticket)
	if err != nil {
		return nil, err
	}
	if giveBack != nil {
		defer giveBack()
	}
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		if unlock, err := tryInTurn(path, ticket); unlock != nil || err != nil {
			return unlock, err
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// tryInTurn is [TryLock], unless an older ticket is held.
func tryInTurn(path, ticket string) (unlock func(), err error) {
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		other := filepath.Join(dir, entry.Name())
		if !strings.HasPrefix(other, path+".") || other >= ticket {
			continue
		}
		discard, err := TryLock(other)
		if discard == nil && err == nil {
			return nil, nil
		}
		if discard != nil {
			discard()
		}
	}
	return TryLock(path)
}
