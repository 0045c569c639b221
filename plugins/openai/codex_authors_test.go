package openai

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

// A sampleThread starts at a second, and has unmarked prompts at others.
type sampleThread struct {
	originator string
	start      int
	prompts    []int
}

func atSecond(second int) time.Time { return time.Date(2026, 5, 1, 12, 0, second, 0, time.UTC) }

func (s sampleThread) id() string {
	ms := atSecond(s.start).UnixMilli()
	return fmt.Sprintf("%08x-%04x-7000-8000-000000000000", ms>>16, ms&0xffff)
}

func (s sampleThread) write(t *testing.T, home string) {
	text := fmt.Sprintf(`{"payload":{"originator":%q}}`+"\n", s.originator)
	for _, second := range s.prompts {
		text += fmt.Sprintf(`{"timestamp":%q,"payload":{"type":"user_message"}}`+"\n", atSecond(second).Format(time.RFC3339))
	}
	folder := filepath.Join(home, "sessions/2026/05/01")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(folder, "rollout-noon-"+s.id()+".jsonl"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestUnmarkedPromptsAreToldByWhenPinchSentItsOwn(t *testing.T) {
	spans := []plugin.PromptSpan{
		{From: atSecond(0), To: atSecond(5), NewSession: true},
		{From: atSecond(10), To: atSecond(15), NewSession: true},
		{From: atSecond(20), To: atSecond(25)},
	}
	earlier, named := sampleThread{"pinch", 1, []int{2}}, sampleThread{"pinch", 11, []int{12, 22}}
	for name, c := range map[string]struct {
		threads []sampleThread
		// ours are the starts of those that may go.
		ours []int
	}{
		"only pinch":                        {[]sampleThread{earlier, named}, []int{1, 11}},
		"the user went on":                  {[]sampleThread{earlier, {"pinch", 11, []int{12, 22, 30}}}, []int{1}},
		"the user typed during a turn":      {[]sampleThread{earlier, {"pinch", 11, []int{12, 22, 23}}}, []int{1}},
		"the user typed in the earlier one": {[]sampleThread{{"pinch", 1, []int{2, 23}}, named}, nil},
		"the user began one meanwhile":      {[]sampleThread{{"codex_exec", 3, []int{4}}, earlier, named}, []int{1, 11}},
		"another conversation began":        {[]sampleThread{{"pinch", 3, []int{4}}, earlier, named}, []int{11}},
		"another was not yet prompted":      {[]sampleThread{{"pinch", 3, nil}, earlier, named}, []int{1, 11}},
		"another began in a resumed turn":   {[]sampleThread{{"pinch", 21, []int{23}}, named}, []int{11}},
	} {
		home := t.TempDir()
		for _, thread := range c.threads {
			thread.write(t, home)
		}
		ours, err := threadsOfPinchAlone(plugin.SessionRef{ID: named.id(), Env: plugin.Env{codexHomeVariable: home}, EarlyPrompts: spans})
		startsAt := func(found rollout, start int) bool { return found.id == sampleThread{start: start}.id() }
		if err != nil || !slices.EqualFunc(ours, c.ours, startsAt) {
			t.Errorf("%s: got %v, %v; want those from %v", name, ours, err, c.ours)
		}
	}
}

func TestARevertIsPinchsOnlyIfPinchWentOnOrMarkedIt(t *testing.T) {
	const started = `{"payload":{"type":"task_started"}}` + "\n"
	thread := sampleThread{originator: "pinch"}
	for name, c := range map[string]struct {
		// sequels begin at seconds 10, 20 and so on.
		sequels []string
		// marked is the second of pinch's mark, if it is not zero.
		marked int
		ours   bool
	}{
		"pinch went on":               {[]string{started, started}, 0, true},
		"the user rewound":            {[]string{started, ""}, 0, false},
		"pinch was stopped":           {[]string{started, ""}, 20, true},
		"the user rewound after that": {[]string{"", ""}, 10, false},
		"the user went on":            {[]string{started + `{"payload":{"type":"user_message"}}`, started}, 20, false},
	} {
		home := t.TempDir()
		thread.write(t, home)
		if c.marked > 0 {
			if err := revertMarkOf(home, thread.id()).set(atSecond(c.marked)); err != nil {
				t.Fatal(err)
			}
		}
		for i, rows := range c.sequels {
			sequel := sampleThread{start: 10 * (i + 1)}
			writeCodexFile(t, filepath.Join(home, fmt.Sprintf("sessions/2026/05/02/rollout-night-%s_%s.jsonl", thread.id(), sequel.id())), rows)
		}
		ours, err := threadsOfPinchAlone(plugin.SessionRef{ID: thread.id(), StateDir: home, Env: plugin.Env{codexHomeVariable: home}})
		if err != nil || (len(ours) == 1) != c.ours {
			t.Errorf("%s: got %v, %v", name, ours, err)
		}
	}
}
