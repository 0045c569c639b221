//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/pinch/modeltest"
)

func TestLimitsOfTheCommand(t *testing.T) {
	// Past what is written, a file is a hole that takes no room.
	image := func(w *world, name string, size int) []string {
		path := w.write(name, "\x89PNG\r\n\x1a\n")
		w.must(os.Truncate(path, int64(size)))
		return []string{"--image", path}
	}
	configured := func(w *world, text string) []string {
		return []string{"-m", "hi", "--config", w.write("c.json5", text)}
	}
	for name, tc := range map[string]struct {
		limit   int
		refusal string
		args    func(w *world, n int) []string
	}{
		"config size": {2 << 20, "2097152 bytes", func(w *world, n int) []string { return configured(w, "{}"+strings.Repeat(" ", n-2)) }},
		"nesting": {128, "128", func(w *world, n int) []string {
			return configured(w, "{channels:"+strings.Repeat("[", n-1)+strings.Repeat("]", n-1)+"}")
		}},
		"include depth": {10, "10 files deep", func(w *world, n int) []string {
			for i := 1; i < n; i++ {
				w.write(fmt.Sprint("part", i), fmt.Sprintf("{$include:'part%d'}", i+1))
			}
			w.write(fmt.Sprint("part", n), "{}")
			return configured(w, "{$include:'part1'}")
		}},
		"message size": {32 << 20, "33554432 bytes", func(w *world, n int) []string {
			path := w.write("message", strings.Repeat("x", min(n, 33<<20)))
			w.must(os.Truncate(path, int64(n)))
			return []string{"--message-file", path}
		}},
		"image size":  {20 << 20, "20 MiB", func(w *world, n int) []string { return append(image(w, "big.png", n), "-m", "hi") }},
		"image count": {20, "limit is 20", func(w *world, n int) []string { return append(slices.Repeat(image(w, "a.png", 99), n), "-m", "hi") }},
		"session key": {512, "512 bytes", func(_ *world, n int) []string { return []string{"-m", "hi", "--session-key", strings.Repeat("k", n)} }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.provider("api", modeltest.OpenAIChat).SetRecording(false)
			run := func(n int) (outcome, int) {
				args := append([]string{"agent", "--model", "api/model"}, tc.args(w, n)...)
				if slices.Contains(args, "--config") {
					args[2] = "echo-cli"
				}
				return w.runMeasured(args...)
			}
			for _, n := range []int{tc.limit + 1, 10 * tc.limit} {
				if got, peak := run(n); got.expect(2, tc.refusal).stdout != "" || peak > 150 {
					t.Errorf("refusing %d took %d MB; %s", n, peak, got)
				}
			}
			got, peak := run(tc.limit)
			t.Logf("at the limit: %s, %d MB", got.expect(0).took, peak)
		})
	}
}

type spaces struct{}

func (spaces) Read(b []byte) (int, error) { return copy(b, bytes.Repeat([]byte(" "), len(b))), nil }

func TestLimitsOfARequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api := w.provider("api", modeltest.OpenAIChat)
	w.chain("api/model")
	gateway := w.startGateway()
	const start, limit = `{"model":"auto","messages":[{"role":"user","content":"hi"}],"other":`, 32 << 20
	expect := func(reply httpReply, status int, words string) {
		t.Helper()
		if reply.status != status || !strings.Contains(reply.body, words) {
			t.Errorf("got %d, want %d and %q: %.300s", reply.status, status, words, reply.body)
		}
	}
	nested := func(depth int) httpReply {
		return gateway.send("/v1/chat/completions", start+strings.Repeat("[", depth-1)+strings.Repeat("]", depth-1)+"}")
	}
	// With no length stated, so that the gateway has to count.
	sized := func(size int) httpReply {
		body := io.LimitReader(io.MultiReader(strings.NewReader(start+"0}"), spaces{}), int64(size))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, gateway.url+"/v1/chat/completions", body)
		w.must(err)
		request.Header.Set("X-Api-Key", gateway.token)
		response, err := http.DefaultClient.Do(request)
		w.must(err)
		defer response.Body.Close()
		data, _ := io.ReadAll(response.Body)
		return httpReply{status: response.StatusCode, body: string(data)}
	}
	expect(nested(128), http.StatusOK, modeltest.DefaultText)
	expect(nested(129), http.StatusBadRequest, "128 levels")
	expect(nested(1280), http.StatusBadRequest, "128 levels")
	expect(sized(10*limit), http.StatusRequestEntityTooLarge, "32 MiB")
	if peak := gateway.peakMB(); peak > 200 {
		t.Errorf("the gateway held %.0f MB", peak)
	}
	expect(sized(limit), http.StatusOK, modeltest.DefaultText)
	expect(sized(limit+1), http.StatusRequestEntityTooLarge, "32 MiB")
	if api.Count() != 2 {
		t.Errorf("%d calls reached the model", api.Count())
	}
}

func TestLimitOfTheQueue(t *testing.T) {
	t.Parallel()
	const running, waiting = 16, 256
	w := newWorld(t)
	w.set("agents.defaults.cliBackends.slow", object{"serialize": false, "command": w.write("slow",
		"#!/bin/sh\necho >>\"$HOME/started\"\nuntil [ -e \"$HOME/go\" ]; do sleep 0.2; done\necho done\n")})
	w.chain("slow")
	gateway := w.startGateway()
	ask := func() httpReply { return gateway.send("/v1/chat/completions", chatOf("auto", false, []string{"hi"})) }
	started := func() int {
		data, _ := os.ReadFile(filepath.Join(w.home, "started"))
		return len(data)
	}

	// Of one too many, exactly one is refused, and it is the first to return.
	replies := make(chan httpReply, running+waiting+1)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer w.write("go", "")
	for range cap(replies) {
		clients.Go(func() { replies <- ask() })
	}
	refused := <-replies
	for i := 0; i < 9*(running+waiting) && refused.status == http.StatusTooManyRequests; i++ {
		refused = ask()
	}
	if refused.status != http.StatusTooManyRequests || refused.header.Get("Retry-After") == "" {
		t.Fatalf("got %+v", refused)
	}
	if gateway.await("the first to start", func() bool { return started() >= running }); started() != running {
		t.Errorf("%d run at once", started())
	}
	w.write("go", "")
	for range running + waiting {
		if got := readChat(<-replies); got.text != "done" {
			t.Fatalf("got %+v", got)
		}
	}
}

func TestTextFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			return encoded
		}
	}
	for name, save := range map[string]func(string) string{
		"BOM and CRLF":       func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16":             utf16(unicode.LittleEndian),
		"UTF-16, big-endian": utf16(unicode.BigEndian),
		"blank lines":        func(text string) string { return "\n\n" + strings.ReplaceAll(text, "\n", " \n") + "\n\n" },
		"no last newline":    strings.TrimSpace,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			api := w.provider("api", modeltest.Anthropic)
			w.chain("api/model")
			w.writeWorkspace("AGENTS.md", save("Say grüezi.\nBe brief.\n"))
			w.writeWorkspace("memory/notes.md", save("The café shuts at six.\n"))
			w.writeWorkspace("skills/tea/SKILL.md", save("---\nname: tea\ndescription: Brews 茶\n---\nWarm the pot.\n"))
			api.Enqueue(modeltest.Call("skill_read", `{"name":"tea"}`), modeltest.Call("memory_search", `{"query":"shuts"}`))
			w.pinch("agent", "--message-file", w.write("message.txt", save("Is it naïve?\nOr not?\n"))).expect(0)
			assertSeen(t, api.Last(), 1, "Say grüezi.", "Be brief.", "Warm the pot.", "The café shuts at six.", "Is it naïve?", "Or not?")
			assertSeen(t, api.Requests()[0], 1, "Brews 茶")
			assertSeen(t, api.Last(), 0, "\uFEFF", "\uFFFD", "\x00")

			piped := w.pinchCommand("agent")
			piped.Stdin = strings.NewReader(save("/status\n"))
			if got := w.start(piped).wait().expect(0); api.Count() != 3 {
				t.Errorf("a piped command went to the model: %s", got)
			}
		})
	}
}

func TestASessionsNameIsNeverAPath(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain("echo-cli/demo")
	victim := w.write("planted.jsonl", `{"parentUuid":null,"uuid":"u","type":"user","message":{"role":"user","content":"private"}}`)
	w.write(".claude/projects/some/other", "")
	names := []string{victim, strings.TrimSuffix(victim, ".jsonl"), "../../planted", "../../../planted", `..\planted`, "..", "%2e%2e%2fplanted", "agent:main:../planted"}
	for _, name := range names {
		for _, verb := range []string{"import", "show", "export", "reset", "delete"} {
			if got := w.pinch("sessions", verb, name); got.exit == 0 || strings.Contains(got.stdout+got.stderr, "private") {
				t.Errorf("%s", got)
			}
		}
	}
	gateway := w.startGateway()
	for i, name := range names {
		w.ask(fmt.Sprint("word", i), "--local", "--session-key", name)
		got := readChat(gateway.send("/v1/chat/completions", chatOf("pinch", false, []string{"again"}), "X-Pinch-Session", name))
		if shown := w.pinch("sessions", "show", name).expect(0).stdout; got.err != nil || !strings.Contains(shown, fmt.Sprint("word", i)) || !strings.Contains(shown, "again") {
			t.Errorf("%q is no ordinary key: %v\n%s", name, got.err, shown)
		}
	}
	for _, path := range filesUnder(w.root) {
		if strings.Contains(path, "planted") && path != victim {
			t.Errorf("a key named %s", path)
		}
	}
	if data, _ := os.ReadFile(victim); !bytes.HasSuffix(data, []byte(`"private"}}`)) {
		t.Errorf("the file now holds %q", data)
	}
}

func TestAnUnusableStoreIsRefusedAndLeftUntouched(t *testing.T) {
	const page = 4096
	for name, tc := range map[string]struct {
		spoil  func(store []byte) []byte
		advice string
	}{
		"junk":      {func([]byte) []byte { return bytes.Repeat([]byte("junk"), page) }, "move it away"},
		"truncated": {func(store []byte) []byte { return store[:len(store)/2+100] }, "move it away"},
		"damaged in the middle": {func(store []byte) []byte {
			// In an old message, which a new session's turn has no cause to read.
			at := bytes.Index(store, bytes.Repeat([]byte("old "), page/5)) / page * page
			clear(store[at : at+3*page])
			return store
		}, "move it away"},
		"newer": {func(store []byte) []byte {
			const lowByteOfUserVersion = 63
			store[lowByteOfUserVersion] = 99
			return store
		}, "upgrade pinch"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			api := w.provider("api", modeltest.OpenAIChat)
			w.chain("api/model")
			w.ask(strings.Repeat("old ", 6*page))
			path := filepath.Join(w.state, "pinch.db")
			store, err := os.ReadFile(path)
			w.must(err)
			store = tc.spoil(store)
			w.write(path, string(store))

			for _, args := range [][]string{{"agent", "-m", "hi", "--session-key", "new"}, {"sessions", "list"}, {"sessions", "reset", "main"}, {"usage"}} {
				w.pinch(args...).expect(1, path, tc.advice)
			}
			if got := w.pinch("doctor"); got.exit == 0 || !strings.Contains(got.stdout+got.stderr, tc.advice) {
				t.Errorf("%s", got)
			}
			if after, _ := os.ReadFile(path); !bytes.Equal(after, store) || api.Count() != 1 {
				t.Errorf("the store changed, or a turn ran: %d model calls", api.Count())
			}
			w.must(os.Rename(path, path+".old"))
			w.ask("a new start")
		})
	}
}
