//go:build e2e

package e2e

import (
	"bytes"
	"image"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"example.com/pinch/modeltest"
)

func (w *world) pageLink() string {
	w.t.Helper()
	return strings.TrimSpace(w.pinch("dashboard", "--no-open").expect(0).stdout)
}

func (w *world) openDashboard() *browser {
	w.t.Helper()
	b := w.startBrowser()
	b.open(w.pageLink())
	b.see("h2", "Chain")
	return b
}

func (b *browser) visit(view string) {
	b.w.t.Helper()
	b.click(`nav a[href="#/` + strings.ToLower(view) + `"]`)
	b.see("main h1", view)
}

// say sends a message from the keyboard. The focus must be in the chat box.
func (b *browser) say(message string) {
	b.w.t.Helper()
	b.until("the last turn's end", func() bool { return b.eval(`document.querySelector(".send").hidden`) == "false" })
	b.press(message)
	// chromedp types the character even if the page cancels the key, as no keyboard does.
	act(b, chromedp.KeyEvent(kb.Enter, func(event *input.DispatchKeyEventParams) {
		if event.Type == kb.KeyChar {
			event.Type = kb.KeyUp
		}
	}))
}

func TestDashboardFollowsAFailoverToClaude(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api, claude := w.provider("acme", modeltest.Anthropic), w.connect(claudeCLI)
	w.providerAt("local", modeltest.Anthropic, modeltest.RefusedURL(t))
	w.chain("acme/model", claudeCLI.ref(), "local/model")
	w.set("tools.exec.mode", "ask")
	w.startGateway()
	b := w.openDashboard()
	b.see(".chain li:first-child", "acme/model", "answers next")
	for view, text := range map[string]string{"Sessions": "No conversation yet", "Usage": "No turns", "Approvals": "Nothing is waiting"} {
		b.visit(view)
		b.see(".empty", text)
	}
	b.visit("Chat")
	b.inspect("empty")

	noted := modeltest.Reply{Chunks: []string{"Noted: the release is on Friday."}, Usage: modeltest.Usage{Input: 2100, Output: 9}}
	api.Enqueue(noted, modeltest.RateLimit(10*time.Minute))
	b.say("We release on Friday.")
	b.see(".receipt", "acme/model")
	gate := make(chan struct{})
	claude.Enqueue(modeltest.Reply{
		Chunks: []string{"On Friday. ", "Tag it the evening before:\n\n```sh\ngit tag v1.4.0 && git push --tags\n```"},
		Gate:   gate, Usage: modeltest.Usage{Input: 5200, Output: 64},
	})
	b.say("When do we release?")
	b.see(".reply .note", "acme/model failed: rate limit")
	b.see(".reply[aria-busy=true] .message", "On Friday.")
	close(gate)
	b.see(".receipt", "failed over", claudeCLI.ref())
	b.see(".message pre", "git tag v1.4.0")
	assertSeen(t, claude.Last(), 1, "We release on Friday.", "Noted: the release is on Friday.", "When do we release?")
	b.inspect("chat")

	b.visit("Overview")
	b.see(".chain li:first-child", "rate limit · back in", "Fix")
	b.see(".chain li:nth-child(2)", "answers next")
	b.see(".processes", claudeCLI.ref(), "idle", "main")
	left := b.text(".chain time")
	b.until("the countdown to move", func() bool { return b.text(".chain time") != left })
	b.inspect("overview")

	b.visit("Sessions")
	b.see("tbody", "main", "via web")
	b.inspect("sessions")
	b.click("tbody a")
	b.see(".timeline", "failed: rate limit", "answered", "seeded with the history")
	b.inspect("session")

	b.visit("Usage")
	b.see(".unseen table", time.Now().Format("2006"), claudeCLI.ref(), "5264")
	b.see(".chart rect", "acme/model: 2,109", claudeCLI.ref()+": 5,264")
	b.inspect("usage")

	approveOnThePage(b, claude)
}

func approveOnThePage(b *browser, claude *modeltest.Server) {
	w := b.w
	claude.Enqueue(claudeCLI.shell("touch allowed"), modeltest.Text("It is made."), claudeCLI.shell("touch denied"), modeltest.Text("I may not."))
	b.visit("Chat")
	b.say("Make a file.")
	b.see(".question", "touch allowed")
	b.inspect("question")
	b.click(".question .allow")
	b.see(".message", "It is made.")

	// Another client's question reaches a second tab, which does not watch for itself.
	tab := b.newTab()
	tab.open(b.eval("location.origin") + "/#/approvals")
	tab.see("h1", "Approvals")
	asked := w.start(w.pinchCommand("agent", "-m", "Make another."))
	tab.see(".question", "touch denied", "denied in")
	tab.see(".badge", "1")
	tab.inspect("approvals")
	tab.click(".question .deny")
	asked.wait().expect(0)
	tab.see(".empty", "Nothing is waiting")
	for name, want := range map[string]bool{"allowed": true, "denied": false} {
		if _, err := os.Stat(filepath.Join(w.workspace, name)); (err == nil) != want {
			w.t.Errorf("the file %s: %v", name, err)
		}
	}
}

func TestDashboardChat(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first, second := w.provider("first", modeltest.Anthropic), w.provider("second", modeltest.Anthropic)
	w.chain("first/model", "second/model")
	g := w.startGateway()
	b := w.openDashboard()
	b.visit("Chat")

	var picture bytes.Buffer
	w.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 120, 80))))
	act(b, chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{w.write("notes.txt", "no image"), w.write("photo.png", picture.String())}))
	b.see(".composer", "notes.txt was not attached")
	b.until("the preview", func() bool { return b.eval(`document.querySelector(".previews img")?.naturalWidth`) == "120" })
	b.inspect("upload")
	const markup = `<img src=x onerror=alert(1)><b>bold</b> [link](javascript:alert(1))`
	first.Enqueue(modeltest.Text(markup))
	b.say("<i>mine</i>")
	b.see(".receipt", "first/model")
	if images := first.Last().Images(); len(images) != 1 || !bytes.Equal(images[0].Data, picture.Bytes()) {
		t.Errorf("the model got %d images, want the one that was chosen", len(images))
	}
	for range 2 {
		b.see(".message", markup, "<i>mine</i>")
		if got := b.eval(`[...document.querySelectorAll(".message :is(a, b, i, img)")].map(e => e.naturalWidth)`); got != "120" {
			t.Errorf("the messages' elements are %q, want only the picture", got)
		}
		act(b, chromedp.Reload())
	}
	b.see(".message", markup)

	first.Enqueue(modeltest.Text("Never ending").Then(modeltest.Hang()))
	b.say("Go on for ever.")
	b.see(".reply", "Never ending")
	b.press(kb.Escape)
	b.see(".reply", "Stopped.")
	w.await("the turn to end", func() bool { return g.status().Requests == 0 })

	gate := make(chan struct{})
	first.Enqueue(modeltest.Text("A false start").Then(modeltest.StreamError(http.StatusInternalServerError)))
	first.Always(modeltest.Status(http.StatusInternalServerError))
	second.Enqueue(modeltest.Reply{Chunks: []string{"The true ", "answer."}, Gate: gate})
	b.say("Try this.")
	b.see(".reply[aria-busy=true] .message", "The true")
	if shown := b.text(".log"); strings.Contains(shown, "false start") {
		t.Errorf("withdrawn text is shown:\n%s", shown)
	}
	close(gate)
	b.see(".message", "The true answer.")

	first.Always(modeltest.NoCredit())
	second.Always(modeltest.NoCredit())
	b.say("Keep my words.")
	b.see("[role=alert]", "No answer")
	b.until("the message to come back", func() bool { return b.eval(`document.querySelector("textarea").value`) == "Keep my words." })
	b.inspect("failure")
	g.signal(syscall.SIGTERM)
	b.until("the banner", func() bool { return b.eval(`document.querySelector(".offline").hidden`) == "false" })
	b.inspect("offline")
}

func TestDashboardSignIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain("echo-cli/demo")
	w.pinch("dashboard").expect(1, "no gateway is running", "pinch gateway run")
	g := w.startGateway()
	if out := w.pinch("dashboard").expect(0, "cannot open a browser"); !strings.HasPrefix(out.stdout, g.url+"/#code=") {
		t.Errorf("no link: %s", out)
	}
	link := w.pageLink()
	b := w.startBrowser()
	b.open(link)
	b.see("h2", "Chain")
	kept := func() string {
		return b.eval(`location.href + JSON.stringify([localStorage, sessionStorage]) + document.cookie`)
	}
	if strings.Contains(link+kept(), g.token) || strings.Contains(kept(), "code") {
		t.Errorf("after the link %s, the browser holds %s", link, kept())
	}
	key := "Bearer " + b.eval(`localStorage.getItem("pinch.key")`)
	for path, want := range map[string]int{"/pinch/v1/sessions": 200, "/pinch/v1/usage?days=0": 400, "/v1/models": 401, "/pinch/v1/signin/code": 401} {
		if got := g.send(path, "", "Authorization", key); got.status != want {
			t.Errorf("with the page's key, %s answered %d, want %d", path, got.status, want)
		}
	}
	b.click("aside > button")
	w.await("the key to end", func() bool { return g.send("/pinch/v1/sessions", "", "Authorization", key).status == 401 })
	b.see("dialog", "Sign in to pinch")

	b = b.newTab()
	b.open(link)
	b.see("dialog", "That link did not work", "pinch dashboard")
	b.inspect("signin")
	b.press("wrong" + kb.Enter)
	b.see("dialog", "not this gateway's token")
	b.press(g.token + kb.Enter)
	b.see("h2", "Chain")
	if strings.Contains(kept()+g.stderr.String(), g.token) {
		t.Error("the token was kept or logged")
	}
	act(b, chromedp.Focus(chromedp.CSS("nav a")))
	b.press(kb.Tab + kb.Tab + kb.Enter)
	b.see("h1:focus", "Sessions")
}
