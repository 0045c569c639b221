package pinch_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/internal/seeds"
	"example.com/pinch/modeltest"
)

// A told is a prompt or an answer that the user was given.
type told struct {
	text    string
	session string
	// forgotten says that its session has been reset; hidden, that Claude's key has changed since.
	forgotten, hidden bool
}

// TestNoTurnIsLostDoubledOrLeaked drives random histories, and checks each
// answered request against everything that has ever been acknowledged.
func TestNoTurnIsLostDoubledOrLeaked(t *testing.T) {
	t.Parallel()
	seeds.Run(t, 8, func(t *testing.T, random *rand.Rand, seed uint64) {
		d := &driver{world: newWorld(t), random: random, answeredUnder: map[string]int{}}
		d.options.KeepAlive = seed%2 == 0
		for d.step = 0; d.step < 70 && !t.Failed(); d.step++ {
			d.act()
		}
	})
}

type driver struct {
	*world
	random *rand.Rand
	step   int
	told   []*told
	// key numbers Claude's key, and answeredUnder holds the one with which it last answered each session.
	key           int
	answeredUnder map[string]int
}

func (d *driver) act() {
	session := []string{"a", "b"}[d.random.IntN(2)]
	switch roll := d.random.IntN(100); {
	case roll < 6:
		d.t.Log(d.step, "restart")
		d.stop()
	case roll < 10:
		d.t.Log(d.step, "transcripts deleted")
		// A child that is exiting may be writing there.
		_ = os.RemoveAll(filepath.Join(d.home, ".claude"))
	case roll < 14:
		d.t.Log(d.step, "instructions edited")
		d.write(".pinch/workspace/AGENTS.md", fmt.Sprint("Rule ", d.step))
	case roll < 18:
		d.t.Log(d.step, "key changed")
		d.key++
		d.set("agents.defaults.cliBackends.claude-cli.env.ANTHROPIC_API_KEY", fmt.Sprint("key-", d.key))
	case roll < 22:
		d.t.Log(d.step, "reset", session)
		d.answer(pinch.Turn{Message: "/new", SessionKey: session})
		delete(d.answeredUnder, session)
		d.mark(session, func(t *told) { t.forgotten = true })
	default:
		d.turn(session)
	}
}

func (d *driver) mark(session string, change func(*told)) {
	for _, t := range d.told {
		if t.session == session {
			change(t)
		}
	}
}

func (d *driver) turn(session string) {
	prompt, answer := fmt.Sprintf("<prompt %d>", d.step), fmt.Sprintf("<answer %d>", d.step)
	// A model name of its own keeps earlier turns' cooldowns out of most turns.
	models := []string{fmt.Sprint("claude-cli/m", d.step/2), fmt.Sprint("api/m", d.step/2)}
	servers := map[string]*modeltest.Server{"claude-cli": d.claude, "api": d.api}
	d.random.Shuffle(2, func(i, j int) { models[i], models[j] = models[j], models[i] })
	healthy := false
	for _, server := range []*modeltest.Server{d.claude, d.api} {
		faults := []modeltest.Reply{modeltest.Status(400), modeltest.Status(404), modeltest.RateLimit(3600e9), {}}
		reply := modeltest.Text(answer)
		if d.random.IntN(3) == 0 {
			reply = faults[d.random.IntN(len(faults))]
		} else {
			healthy = true
		}
		server.Always(reply)
	}

	turn := turnOf(prompt, models...)
	turn.SessionKey = session
	result, err := d.run(turn)
	if (err == nil) != healthy {
		d.t.Fatalf("step %d: a candidate is healthy: %t, but got %v", d.step, healthy, err)
	} else if err != nil {
		d.t.Log(d.step, session, strings.ReplaceAll(err.Error(), "\n", " "))
		return
	}
	d.t.Logf("%d %s %+v", d.step, session, result.Attempts)
	equal(d.t, "answer", result.Text, answer)

	byClaude := result.Provider == "claude-cli"
	if key, before := d.answeredUnder[session]; byClaude {
		if d.answeredUnder[session] = d.key; before && key != d.key {
			d.mark(session, func(t *told) { t.hidden = true })
		}
	}
	d.told = append(d.told, &told{text: prompt, session: session})
	for _, t := range d.told {
		want := 1
		if t.session != session || t.forgotten || t.hidden && byClaude {
			want = 0
		}
		seen(d.t, servers[result.Provider], want, t.text)
	}
	d.told = append(d.told, &told{text: answer, session: session})
}
