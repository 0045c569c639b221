//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"example.com/pinch/modeltest"
)

// Each benchmark runs once, chooses its own number of rounds, and adds rows to
// the table that TestMain prints.
var table []string

func printTable(out io.Writer) {
	if len(table) == 0 {
		return
	}
	columns := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	for _, row := range append([]string{"\n| Work\t| Floor\t| Measured\t| Ratio\t| Target\t|", "|---\t|---\t|---\t|---\t|---\t|"}, table...) {
		fmt.Fprintln(columns, row)
	}
	_ = columns.Flush()
}

// A target is a bound on a row's figure. The zero value is none.
type target struct {
	bound   float64
	atLeast bool
}

func atMost(bound float64) target  { return target{bound: bound} }
func atLeast(bound float64) target { return target{bound, true} }

func (t target) judge(value float64, unit string) string {
	if t.bound == 0 {
		return ""
	}
	sign, met := "≤", value <= t.bound
	if t.atLeast {
		sign, met = "≥", value >= t.bound
	}
	return fmt.Sprintf("%s %g%s %s", sign, t.bound, unit, map[bool]string{true: "met", false: "MISSED"}[met])
}

func figure(value float64) string {
	switch {
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

func reportRatio(work string, floor, measured float64, unit string, goal target) {
	table = append(table, fmt.Sprintf("| %s\t| %s %s\t| %s %[3]s\t| %[5]sx\t| %s\t|",
		work, figure(floor), unit, figure(measured), figure(measured/floor), goal.judge(measured/floor, "x")))
}

func reportValue(work string, value float64, unit string, goal target) {
	table = append(table, fmt.Sprintf("| %s\t|\t| %s %s\t|\t| %s\t|", work, figure(value), unit, goal.judge(value, " "+unit)))
}

// A side is one way to do a piece of work. It returns how long that took.
type side struct {
	work string
	goal target
	run  func() time.Duration
}

const (
	maxRounds = 100
	// sideBudget is about how long a comparison goes on, for each of its sides.
	sideBudget = 3 * time.Second
)

// compare times the floor and each side in turns, so that all meet the same
// machine, and reports their medians. Each run starts when the machine is idle,
// so that no side pays for what another left running.
func compare(b *testing.B, floor func() time.Duration, sides ...side) {
	b.Helper()
	sides = append([]side{{run: floor}}, sides...)
	times := make([][]time.Duration, len(sides))
	// The first runs fill caches and make files.
	minRounds := 7
	for _, s := range sides {
		if s.run() > 4*time.Second {
			minRounds = 3
		}
	}
	deadline := time.Now().Add(time.Duration(len(sides)) * sideBudget)
	for round := 0; round < minRounds || round < maxRounds && time.Now().Before(deadline); round++ {
		for i := range sides {
			at := (i + round) % len(sides)
			awaitIdle()
			times[at] = append(times[at], sides[at].run())
		}
	}
	for i, s := range sides[1:] {
		reportRatio(s.work, medianMs(times[0]), medianMs(times[i+1]), "ms", s.goal)
	}
}

// awaitIdle returns once the processors have been idle for 40 ms, or after 3 s.
func awaitIdle() {
	for deadline := time.Now().Add(3 * time.Second); time.Now().Before(deadline); {
		before := busyTicks()
		if time.Sleep(40 * time.Millisecond); busyTicks() == before {
			return
		}
	}
}

func busyTicks() int {
	stat, _ := os.ReadFile("/proc/stat")
	var user, nice, system int
	_, _ = fmt.Sscanf(string(stat), "cpu %d %d %d", &user, &nice, &system)
	return user + nice + system
}

func medianMs(times []time.Duration) float64 {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]).Seconds() * 1000 / 2
}

func timed(work func()) func() time.Duration {
	return func() time.Duration {
		start := time.Now()
		work()
		return time.Since(start)
	}
}

// answeredIn waits for a process that must print the model's answer.
func (p *process) answeredIn() time.Duration {
	p.w.t.Helper()
	out := p.wait().expect(0)
	if !strings.Contains(out.stdout, modeltest.DefaultText) {
		p.w.t.Fatalf("no answer: %s", out)
	}
	return out.took
}

// counter returns a function that gives another name each time.
func counter() func() string {
	n := 0
	return func() string {
		n++
		return "n" + strconv.Itoa(n)
	}
}

// prose returns text of a size, with the line breaks, quotes and non-ASCII
// letters that JSON has to work for.
func prose(size int) string {
	const line = "The \"quick\" brown fox jumps over the lazy dog, naïvely: if (a < b) { return c; }\n"
	return strings.ToValidUTF8(strings.Repeat(line, size/len(line)+1)[:size], "")
}

// peakMB returns the most memory that the running process has held, without
// its children, or zero once it has ended.
func (p *process) peakMB() float64 { return peakMB(p.cmd.Process.Pid) }

func peakMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6
}

// finalPeakMB follows a process to its end. The usage that wait(2) reports is
// no help: it is the larger of pinch's and its child's.
func (p *process) finalPeakMB() (peak float64) {
	for now := p.peakMB(); now > 0; now = p.peakMB() {
		peak = max(peak, now)
		time.Sleep(200 * time.Microsecond)
	}
	p.wait().expect(0)
	return peak
}
