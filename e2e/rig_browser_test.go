//go:build e2e

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// A browser is a tab of Chromium. Its test fails if a script throws, or breaks the page's policy.
type browser struct {
	w   *world
	ctx context.Context
}

func (w *world) startBrowser() *browser {
	w.t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		w.t.Fatal("chromium is missing; install Debian's package of that name")
	}
	// It is not of the world, whose processes and temporary files are pinch's.
	home, err := os.MkdirTemp("", "b")
	w.must(err)
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Env("HOME="+home), chromedp.UserDataDir(home), chromedp.WSURLReadTimeout(patience))...)
	w.t.Cleanup(func() {
		closeBrowser()
		eventually(patience, func() bool { return os.RemoveAll(home) == nil })
	})
	return (&browser{w, ctx}).newTab()
}

func (b *browser) newTab() *browser {
	b.w.t.Helper()
	ctx, closeTab := chromedp.NewContext(b.ctx)
	b.w.must(chromedp.Do(ctx, chromedp.EmulateViewport(1200, 760)))
	var listener sync.WaitGroup
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for message, err := range messages {
			// The page expects some refusals, which Chromium logs all the same.
			if err == nil && !strings.Contains(message.Text, "Failed to load resource") && message.Type != "debug" && message.Type != "verbose" {
				b.w.t.Errorf("the console has %s: %s", message.Type, message.Text)
			}
		}
	})
	b.w.t.Cleanup(func() {
		closeTab()
		listener.Wait()
	})
	return &browser{b.w, ctx}
}

func act[T any](b *browser, action chromedp.Action[T]) T {
	b.w.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	b.w.must(err)
	return value
}

func (b *browser) open(url string) {
	b.w.t.Helper()
	act(b, chromedp.Navigate(url))
}

// eval returns an expression's value as a string.
func (b *browser) eval(expression string) string {
	b.w.t.Helper()
	return act(b, chromedp.Evaluate[string]("String("+expression+")"))
}

// text joins what the matching elements show.
func (b *browser) text(selector string) string {
	b.w.t.Helper()
	return b.eval(`[...document.querySelectorAll(` + toJSON(selector) + `)].map(e => e.innerText ?? e.textContent).join("\n")`)
}

// see waits until the matching elements show each text.
func (b *browser) see(selector string, texts ...string) {
	b.w.t.Helper()
	for _, text := range texts {
		b.until(selector+" to show "+text, func() bool { return strings.Contains(b.text(selector), text) })
	}
}

func (b *browser) until(what string, done func() bool) {
	b.w.t.Helper()
	if !eventually(patience, func() bool { time.Sleep(50 * time.Millisecond); return done() }) {
		b.w.t.Fatalf("gave up waiting for %s; the page shows:\n%s", what, b.text("body"))
	}
}

// awaitReady waits until a control is in sight and takes clicks.
func (b *browser) awaitReady(selector string) {
	b.w.t.Helper()
	b.until(selector, func() bool {
		return b.eval(`(e => e?.checkVisibility() && e.ariaDisabled !== "true")(document.querySelector(`+toJSON(selector)+`))`) == "true"
	})
}

func (b *browser) click(selector string) {
	b.w.t.Helper()
	b.awaitReady(selector)
	act(b, chromedp.Click(chromedp.CSS(selector)))
}

// press types wherever the focus is.
func (b *browser) press(keys string) {
	b.w.t.Helper()
	act(b, chromedp.KeyEvent(keys))
}

// inspect checks that nothing is wider than a phone, and that each control has a
// name. With `make e2e TESTFLAGS='-artifacts -outputdir=DIR'`, it keeps screenshots.
func (b *browser) inspect(name string) {
	b.w.t.Helper()
	for _, look := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "light", 375, 740}, {"dark", "dark", 1200, 760}, {"light", "light", 1200, 760}} {
		act(b, chromedp.EmulateViewport(look.width, look.height))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		b.w.must(err)
		if wide := b.eval(`[...document.querySelectorAll("html, main, .scroller, dialog")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.tagName)`); wide != "" {
			b.w.t.Errorf("%s, %s: %s scrolls sideways", name, look.name, wide)
		}
		b.w.must(os.WriteFile(filepath.Join(b.w.t.ArtifactDir(), name+"-"+look.name+".png"), act(b, chromedp.CaptureScreenshot()), 0o644))
	}
	nameless := b.eval(`[...document.querySelectorAll("a, button, input, select, textarea")]
		.filter(e => e.checkVisibility() && !(e.ariaLabel || e.labels?.length || e.innerText)).map(e => e.outerHTML)`)
	if nameless != "" {
		b.w.t.Errorf("%s: controls have no name: %s", name, nameless)
	}
}
