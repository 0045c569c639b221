package clirun

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/proc"
	"example.com/pinch/plugin"
)

const (
	stderrTail   = 64 << 10
	strayBytes   = 2000
	readBuffer   = 32 << 10
	maxRawChars  = 64 << 20
	maxTurnLines = 100_000
)

func defaultReliability() (r plugin.Reliability) {
	r.OutputLimits.MaxTurnRawChars, r.OutputLimits.MaxTurnLines = 8<<20, 20_000
	r.Watchdog.Fresh = plugin.Watchdog{NoOutputTimeoutRatio: 0.8, MinMs: 180_000, MaxMs: 600_000}
	r.Watchdog.Resume = plugin.Watchdog{NoOutputTimeoutRatio: 0.3, MinMs: 60_000, MaxMs: 180_000}
	return r
}

// A child is the [plugin.Child] of a process. It meters what is read.
type child struct {
	backend *Backend
	process *proc.Process
	reader  *bufio.Reader
	// heard is set by any output, and cleared by the watchdog.
	heard atomic.Bool
	// modelHeard is set by any sign of the model or its tools, and cleared by the watchdog.
	modelHeard atomic.Bool
	// hasPrinted is set by the first output of the process.
	hasPrinted atomic.Bool
	// chars and lines count the output since the turn began or a tool last finished,
	// and deltaChars the part of chars that was streamed.
	chars, lines, deltaChars atomic.Int64
	// awaitsResult says that a tool call is open, so that any line may be its result.
	awaitsResult atomic.Bool
	// lastLine is the size of the line just read.
	lastLine int
	writing  sync.Mutex

	// dialectRetrySign is set by a dialect that watches stderr for retries.
	dialectRetrySign atomic.Pointer[func(line string) *plugin.Failure]
	// readTrace is set by a plugin that watches a trace on stderr.
	readTrace atomic.Pointer[func(line string) (isTrace, modelIsSending bool)]

	// mu guards stderr and stray, the last words by which a failure is explained.
	mu sync.Mutex
	// stderr holds at least the last stderrTail bytes.
	stderr []byte
	// stray is the start of the last line on stdout, if that was no JSON object.
	stray []byte
	// stderrChars counts this turn's stderr, which has the same limit as stdout.
	stderrChars atomic.Int64
}

// Read notes output as it comes, so that a slow long line is not silence.
func (c *child) Read(b []byte) (int, error) {
	n, err := c.process.Read(b)
	if n > 0 {
		c.heard.Store(true)
		c.hasPrinted.Store(true)
	}
	return n, err
}

func (c *child) ReadLine() ([]byte, error) {
	limits, charLimit := c.backend.Config.Reliability.OutputLimits, c.charLimit()
	// The previous line is judged only now, as it may have turned out to be a delta or a tool's result.
	if lineLimit := int64(min(limits.MaxTurnLines, maxTurnLines)); c.lines.Load() > lineLimit {
		return nil, c.overLimit(lineLimit, "lines", "maxTurnLines")
	}
	if c.chars.Load() > charLimit {
		return nil, c.overLimit(charLimit, "bytes", "maxTurnRawChars")
	}
	var long []byte
	for {
		piece, err := c.reader.ReadSlice('\n')
		charsRead := c.chars.Add(int64(len(piece)))
		if charsRead > charLimit+c.allowance() {
			return nil, c.overLimit(charLimit, "bytes", "maxTurnRawChars")
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			long = append(long, piece...)
			continue
		}
		if long != nil {
			piece = append(long, piece...)
		}
		if len(piece) == 0 {
			return nil, c.endOfOutput()
		}
		c.lastLine = len(piece)
		c.lines.Add(1)
		c.noteStray(bytes.TrimSpace(piece))
		return bytes.TrimSuffix(bytes.TrimSuffix(piece, []byte("\n")), []byte("\r")), nil
	}
}

// allowance is how far past the limit a line may go, until it is known what it holds.
// CLIs repeat what they have streamed, with escapes, and may print it or a result twice in a line.
func (c *child) allowance() int64 {
	const repeats = 4
	if c.awaitsResult.Load() {
		return maxRawChars
	}
	return min(repeats*c.deltaChars.Load(), maxRawChars)
}

func (c *child) resetLimits() {
	c.chars.Store(0)
	c.lines.Store(0)
	c.deltaChars.Store(0)
	c.stderrChars.Store(0)
}

func (c *child) noteStray(line []byte) {
	if len(line) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stray = c.stray[:0]
	looksLikeJSON := line[0] == '{' && line[len(line)-1] == '}'
	if !looksLikeJSON {
		c.stray = append(c.stray, line[:min(len(line), strayBytes)]...)
	}
}

// lastWords returns what the process has printed by way of explanation.
func (c *child) lastWords() (stderr, stray string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return stripEscapes(string(c.stderr[max(0, len(c.stderr)-stderrTail):])), stripEscapes(string(c.stray))
}

// forgetLastWords keeps a fault that one turn got over from explaining a later exit.
func (c *child) forgetLastWords() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stderr, c.stray = c.stderr[:0], c.stray[:0]
}

// endOfOutput returns io.EOF, unless the process has outlived its output.
func (c *child) endOfOutput() error {
	if c.process.Lingers() {
		return &plugin.Failure{Reason: plugin.Unknown, Message: "closed its output but kept running"}
	}
	return io.EOF
}

func (c *child) charLimit() int64 {
	return int64(min(c.backend.Config.Reliability.OutputLimits.MaxTurnRawChars, maxRawChars))
}

func (c *child) overLimit(limit int64, unit, key string) *plugin.Failure {
	return &plugin.Failure{
		Reason:  plugin.Format,
		Message: fmt.Sprintf("printed more than %d %s in one turn (%s)", limit, unit, key),
		Hint:    "if that much is expected, raise " + c.backend.Key("reliability.outputLimits."+key),
	}
}

func (c *child) CountAsDelta(payloadBytes int) {
	if c.lastLine > 0 {
		c.chars.Add(int64(max(1, payloadBytes) - c.lastLine))
		c.deltaChars.Add(int64(payloadBytes))
		c.lines.Add(-1)
		c.lastLine = 0
	}
}

func (c *child) Write(b []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.process.Write(b)
}

// ReadFrom keeps a copied stream in one piece.
func (c *child) ReadFrom(r io.Reader) (int64, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	return io.Copy(c.process, r)
}

func (c *child) Wait() plugin.Exit {
	exit := plugin.Exit{Code: c.process.Wait()}
	exit.Stderr, exit.Stray = c.lastWords()
	return exit
}

func (c *child) WatchRetries(sign func(line string) *plugin.Failure) {
	c.dialectRetrySign.Store(&sign)
}

func (c *child) WatchLog(read func(line string) (isTrace, modelIsSending bool)) {
	c.readTrace.Store(&read)
}

// takeTrace reports whether a line of stderr belongs to a trace that a plugin watches.
func (c *child) takeTrace(line []byte) (isTrace bool) {
	read := c.readTrace.Load()
	if read == nil {
		return false
	}
	var modelIsSending bool
	// After a panic the line is one like any other.
	_ = panics.Catch(func() error {
		isTrace, modelIsSending = (*read)(stripEscapes(string(line)))
		return nil
	})
	if modelIsSending {
		c.modelHeard.Store(true)
	}
	return isTrace
}

// announcedRetry returns the failure after which a line of stderr says that the
// CLI will try again, or nil.
func (c *child) announcedRetry(line string) *plugin.Failure {
	if c.backend.RetrySign != nil {
		if failure := c.backend.RetrySign(line); failure != nil {
			return failure
		}
	}
	if sign := c.dialectRetrySign.Load(); sign != nil {
		return (*sign)(line)
	}
	return nil
}

// readStderr keeps the tail, and shows each line to onLine.
func (c *child) readStderr(r io.Reader, onLine func(string)) {
	reader := bufio.NewReader(r)
	for {
		line, err := reader.ReadSlice('\n')
		if c.takeTrace(line) {
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = reader.ReadSlice('\n')
			}
			line = nil
		}
		c.stderrChars.Add(int64(len(line)))
		c.mu.Lock()
		c.stderr = append(c.stderr, line...)
		if len(c.stderr) > 2*stderrTail {
			c.stderr = append(c.stderr[:0], c.stderr[len(c.stderr)-stderrTail:]...)
		}
		c.mu.Unlock()
		if len(line) > 0 {
			onLine(stripEscapes(string(line)))
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

// stripEscapes removes the colour and cursor sequences that CLIs print even into a pipe.
func stripEscapes(text string) string {
	if !strings.Contains(text, "\x1b[") {
		return text
	}
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(text, "\x1b[")
		b.WriteString(before)
		// A sequence has any number of parameter bytes, and then one final byte.
		end := strings.IndexFunc(rest, func(r rune) bool { return r < 0x20 || r > 0x3f })
		if !found || end < 0 {
			return b.String()
		}
		text = rest[end:]
		if isFinalByte := text[0] >= 0x40 && text[0] <= 0x7e; isFinalByte {
			text = text[1:]
		}
	}
}
