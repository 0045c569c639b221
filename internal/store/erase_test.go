package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

// SQLite moves rows between pages as its neighbours come and go, so the sessions
// are interleaved, and a second connection keeps the log alive as a gateway would.
func TestErasedTextIsInNoFile(t *testing.T) {
	// Each of these seeds leaves a scrap that only the rewrite removes.
	for _, seed := range []uint64{1, 5, 12} {
		random := rand.New(rand.NewPCG(seed, 1))
		path := filepath.Join(t.TempDir(), "pinch.db")
		writer, err := Open(path)
		must(t, err)
		eraser, err := Open(path)
		must(t, err)

		sessions := make([]*Session, 12)
		for i := range sessions {
			sessions[i] = &Session{ID: fmt.Sprintf("%08x", random.Uint32()), Key: fmt.Sprint(i)}
		}
		words := func(session *Session) string { return "<words of " + session.ID + ">" }
		for range 400 {
			session := sessions[random.IntN(len(sessions))]
			session.Last++
			text := strings.Repeat(words(session), 1+random.IntN([]int{3, 30, 600}[random.IntN(3)]))
			must(t, writer.Note(Change{
				Session: session, Summary: text,
				Messages: []Message{{Entry: history.Entry{Seq: session.Last, Message: plugin.TextMessage(plugin.User, text)}}},
				Turn:     &Turn{SessionID: session.ID, Attempts: fmt.Appendf(nil, `[{"error":%q}]`, words(session))},
			}))
			must(t, writer.SetCooldown(Cooldown{Credential: session.ID, Until: time.Now(), Message: words(session)}))
		}
		for _, session := range sessions {
			must(t, eraser.Erase(session.ID))
			must(t, eraser.RewriteIfDue(time.Now()))
			for _, name := range []string{path, path + "-wal"} {
				data, err := os.ReadFile(name)
				must(t, err)
				if bytes.Contains(data, []byte(words(session))) {
					t.Errorf("seed %d: %s still holds %s", seed, filepath.Base(name), words(session))
				}
			}
		}
		must(t, writer.Close())
		must(t, eraser.Close())
	}
}
