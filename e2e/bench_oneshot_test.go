//go:build e2e

package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// BenchmarkOneShot compares `pinch agent` with a cold bare claude, from spawn
// to exit, each on a new conversation.
func BenchmarkOneShot(b *testing.B) {
	w := newWorld(b)
	w.connect(claudeCLI).SetRecording(false)
	mcpURL := trivialMCPServer(b)
	timed := func(p *process) time.Duration {
		out := p.wait().expect(0)
		if !strings.Contains(out.stdout, modeltest.DefaultText) {
			b.Fatalf("no answer: %s", out)
		}
		return out.took
	}
	sessions := 0
	startPinch := func() *process {
		sessions++
		return w.start(w.pinchCommand("agent", "--model", claudeCLI.ref(), "--message", "hi", "--session-key", strconv.Itoa(sessions)))
	}

	compare(b, func() time.Duration {
		cmd := w.bareClaude(mcpURL)
		cmd.Stdin = strings.NewReader(bareClaudeLine("hi"))
		return timed(w.start(cmd))
	}, func() time.Duration { return timed(startPinch()) })

	// Apart from the timed runs, which polling would slow. The usage that wait(2)
	// reports is no help: it is the larger of pinch's and the CLI's.
	var peak float64
	for range 3 {
		p := startPinch()
		for now := p.peakMB(); now > 0; now = p.peakMB() {
			peak = max(peak, now)
			time.Sleep(200 * time.Microsecond)
		}
		timed(p)
	}
	b.ReportMetric(peak, "pinch-peak-MB")
}
