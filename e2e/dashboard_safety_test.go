//go:build e2e

package e2e

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"example.com/pinch/modeltest"
)

// browserArgument runs `pinch dashboard` with a browser that only notes what it is given.
func (w *world) browserArgument(name string) string {
	w.t.Helper()
	noted := w.write("opened", "")
	w.env["BROWSER"] = w.write(name, "#!/bin/sh\nprintf %s \"$*\" >\"$HOME/opened\"")
	w.pinch("dashboard").expect(0, "opened http://")
	var argument []byte
	w.await("the browser", func() bool {
		argument, _ = os.ReadFile(noted)
		return len(argument) > 0
	})
	return string(argument)
}

func (w *world) redirectFiles() []string {
	files, err := filepath.Glob(filepath.Join(w.home, "*.html"))
	w.must(err)
	return files
}

func TestDashboardPutsNoSecretInArguments(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain("echo-cli/demo")
	leftover := w.write("pinch-sign-in-1.html", "of a gateway that was killed")
	w.must(os.Chtimes(leftover, time.Time{}, time.Now().Add(-time.Hour)))
	g := w.startGateway()
	w.await("the leftover to go", func() bool { return len(w.redirectFiles()) == 0 })

	argument := w.browserArgument("my programs/browser")
	address, err := url.Parse(argument)
	w.must(err)
	// A snap can read only what is in the home folder and not hidden.
	if address.Scheme != "file" || address.Fragment+address.RawQuery != "" || filepath.Dir(address.Path) != w.home || filepath.Base(address.Path)[0] == '.' {
		t.Fatalf("the browser was given %s", argument)
	}
	if info, err := os.Stat(address.Path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	b := w.startBrowser()
	b.open(argument)
	b.see("h2", "Chain")
	if left := w.redirectFiles(); len(left) > 0 {
		t.Errorf("after its use, %q is left", left)
	}

	w.env["PATH"] += ":" + filepath.Dir(w.write("wsl/wslpath", "#!/bin/sh\nprintf '%s\\n' \"windows $1 $2\""))
	if got := w.browserArgument("Program Files/chrome.exe"); got != "windows -w "+w.redirectFiles()[0] {
		t.Errorf("a Windows browser was given %s", got)
	}
	g.signal(syscall.SIGTERM)
	g.wait().expect(0)
	if left := w.redirectFiles(); len(left) > 0 {
		t.Errorf("after the gateway's end, %q is left", left)
	}
}

// openStream starts a response, and returns a function that waits for all of it.
func (g *runningGateway) openStream(path, body string, headers ...string) (rest func() string) {
	g.w.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	g.w.t.Cleanup(cancel)
	response, err := g.open(ctx, path, body, headers...)
	g.w.must(err)
	g.w.t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		g.w.t.Fatalf("%s answered %s", path, response.Status)
	}
	return func() string {
		g.w.t.Helper()
		data, err := io.ReadAll(response.Body)
		if err != nil {
			g.w.t.Fatalf("%s did not end: %v", path, err)
		}
		return string(data)
	}
}

func TestDashboardStreamsEndWithTheirKey(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"sign out", "new token"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			api, claude := w.provider("acme", modeltest.Anthropic), w.connect(claudeCLI)
			w.chain("acme/model", claudeCLI.ref())
			w.set("tools.exec.mode", "ask")
			api.Always(modeltest.Text("A private answer").Then(modeltest.Hang()))
			g := w.startGateway()
			// The first tab watches for questions, and the second makes no request of its own.
			chatting := w.openDashboard()
			chatting.visit("Chat")
			chatting.say("Go on for ever.")
			chatting.see(".reply", "A private answer")
			idle := chatting.newTab()
			idle.open(g.url + "/#/approvals")
			idle.see("h1", "Approvals")
			last := chatting.newTab()
			last.open(w.pageLink())
			last.see("h2", "Chain")
			watched := g.openStream("/pinch/v1/approvals/watch", "", "Authorization", "Bearer "+last.eval(`localStorage.getItem("pinch.key")`))

			if end == "sign out" {
				last.click("aside > button")
				chatting.until("the conversation to leave the tab", func() bool { return chatting.text("main") == "" })
			} else {
				watchedByToken := g.openStream("/pinch/v1/approvals/watch", "")
				answered := g.openStream("/v1/messages", `{"model":"auto","max_tokens":99,"stream":true,"messages":[{"role":"user","content":"hi"}]}`)
				w.must(os.Remove(filepath.Join(w.state, "gateway.token")))
				watchedByToken()
				if got := answered(); !strings.Contains(got, "event: error") || !strings.Contains(got, "the token was changed") {
					t.Errorf("the model's stream ended with %s", got)
				}
				g.token = strings.TrimSpace(w.pinch("gateway", "token").expect(0).stdout)
			}
			watched()
			for _, tab := range []*browser{chatting, idle, last} {
				tab.see("dialog", "Sign in to pinch")
			}
			w.await("the turns to end", func() bool { return g.status().Requests == 0 })

			// With nobody there, a question is denied at once. It would otherwise outlast the timeout.
			claude.Enqueue(claudeCLI.shell("touch made"), modeltest.Text("I may not."))
			w.ask("Make a file.", "--model", claudeCLI.ref(), "--timeout", "90")
			if results := claude.Last().ToolResults(); len(results) != 1 || !results[0].IsError {
				t.Errorf("the model got %+v", results)
			}
		})
	}
}

// clickAt presses and releases the mouse, as the nth click of a series.
func (b *browser) clickAt(selector string, n int64) {
	b.w.t.Helper()
	middle := func(start, size string) float64 {
		value, err := strconv.ParseFloat(b.eval(`(r => r.`+start+` + r.`+size+` / 2)(document.querySelector(`+toJSON(selector)+`).getBoundingClientRect())`), 64)
		b.w.must(err)
		return value
	}
	act(b, chromedp.MouseClickXY(middle("x", "width"), middle("y", "height"), func(event *input.DispatchMouseEventParams) { event.ClickCount = n }))
}

func TestDashboardQuestionIgnoresPressesMeantForTheLast(t *testing.T) {
	t.Parallel()
	first, second := claudeCLI.shell("touch first"), claudeCLI.shell("touch second")
	for view, ask := range map[string]func(*browser, *modeltest.Server){
		// The second call of one turn takes the place of the first.
		"Chat": func(b *browser, claude *modeltest.Server) {
			claude.Enqueue(modeltest.Reply{ToolCalls: slices.Concat(first.ToolCalls, second.ToolCalls)})
			b.say("Make two files.")
			b.see(".question", "touch first")
		},
		// The calls of two turns wait side by side, and the second moves up.
		"Approvals": func(b *browser, claude *modeltest.Server) {
			claude.Enqueue(first, second)
			for _, name := range []string{"first", "second"} {
				b.w.start(b.w.pinchCommand("agent", "--session-key", name, "-m", "Make a file."))
				b.see(".question", "touch "+name)
			}
		},
	} {
		t.Run(view, func(t *testing.T) {
			t.Parallel()
			w, claude := claudeWorld(t)
			w.set("tools.exec.mode", "ask")
			g := w.startGateway()
			b := w.openDashboard()
			b.visit(view)
			ask(b, claude)
			b.allowOnceWithStrayPresses("touch second")
			b.click(".question .deny")
			w.await("the turns to end", func() bool { return g.status().Requests == 0 })
			for name, want := range map[string]bool{"first": true, "second": false} {
				if _, err := os.Stat(filepath.Join(w.workspace, name)); (err == nil) != want {
					t.Errorf("the file %s: %v", name, err)
				}
			}
		})
	}
}

// allowOnceWithStrayPresses allows the first question, and then presses Allow on
// the next in each way that a person does by accident.
func (b *browser) allowOnceWithStrayPresses(next string) {
	b.w.t.Helper()
	const allow = ".question .allow"
	b.awaitReady(allow)
	// This clicks the next question the moment it is in place, however busy the machine is.
	b.eval(`new MutationObserver((_, observer) => {
		if (!document.querySelector(".question")?.textContent.includes(` + toJSON(next) + `)) return;
		observer.disconnect();
		document.querySelector(".question .allow").click();
	}).observe(document.body, {childList: true, subtree: true})`)
	b.clickAt(allow, 1)
	b.until("the next question to come first", func() bool {
		return strings.Contains(b.eval(`document.querySelector(".question")?.textContent`), next)
	})
	// The second half of a double-click, and a held key, are ignored however late they come.
	b.awaitReady(allow)
	b.clickAt(allow, 2)
	for _, key := range []string{"\r", " "} {
		b.awaitReady(allow)
		act(b, chromedp.Focus(chromedp.CSS(allow)))
		act(b, chromedp.KeyEvent(key, func(event *input.DispatchKeyEventParams) { event.AutoRepeat = new(true) }))
	}
}
