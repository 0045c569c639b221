package openai

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// The files in testdata/codex are what the real Codex printed. To record them again:
//
//	go test -exec "$PWD/scripts/isolate --root RECORD=1" -run CodexReplay ./plugins/openai

// A codexStage plays a test's launches from its recording, or records them.
type codexStage struct {
	t      *testing.T
	launch plugin.Launch
	// model only matters while recording.
	model     *modeltest.Server
	recording bool
	tape      *bytes.Buffer
	sent      bytes.Buffer
	stop      func()
}

func newCodexStage(t *testing.T) *codexStage {
	root := t.TempDir()
	s := &codexStage{t: t, model: modeltest.Start(t), tape: new(bytes.Buffer), stop: func() {}}
	s.launch = plugin.Launch{
		Args: []string{"app-server"}, Env: plugin.Env{"HOME": root, "PATH": os.Getenv("PATH"), "TOKEN": "token"},
		Dir: root, TempDir: root, StateDir: root, Model: "gpt-5.5", SystemPrompt: "Be brief.",
	}
	file := filepath.Join("testdata", "codex", strings.TrimPrefix(t.Name(), "TestCodexReplay")+".jsonl")
	if s.recording = os.Getenv("RECORD") != "" && os.Getenv("PINCH_ISOLATED") != ""; !s.recording {
		recorded, err := os.ReadFile(file)
		s.must(err)
		s.tape.Write(recorded)
		return s
	}
	s.configure(fmt.Sprintf("model_provider = 'local'\n[model_providers.local]\nname = 'local'\nbase_url = '%s/v1'\nstream_max_retries = 1", s.model.URL))
	t.Cleanup(func() {
		s.stop()
		text := strings.NewReplacer(root, "/scratch", filepath.Dir(os.Getenv("HOME")), "").Replace(s.tape.String())
		s.must(os.MkdirAll(filepath.Dir(file), 0o755))
		s.must(os.WriteFile(file, []byte(text), 0o644))
	})
	return s
}

func (s *codexStage) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *codexStage) configure(toml string) {
	_, err := s.launch.WriteFile(".codex/config.toml", []byte(toml))
	s.must(err)
}

// serveBridge offers one tool, which says "sunny".
func (s *codexStage) serveBridge() {
	server := mcp.NewServer(&mcp.Implementation{Name: "bridge"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "weather"}, func(context.Context, *mcp.CallToolRequest, map[string]any) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "sunny"}}}, nil, nil
	})
	listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	s.t.Cleanup(listener.Close)
	s.launch.MCP = &plugin.MCPServer{Name: "openclaw", URL: listener.URL, TokenVariable: "TOKEN"}
}

// open ends the last launch and starts another.
func (s *codexStage) open() (plugin.LiveSession, error) {
	s.stop()
	launch := s.launch
	s.must(prepareCodex(&launch))
	child := &tapeChild{lines: s.tape, Writer: &s.sent}
	if s.recording {
		cmd := exec.Command("codex", launch.Args...)
		cmd.Env, cmd.Dir = launch.Env.List(), launch.Dir
		stdin, err := cmd.StdinPipe()
		s.must(err)
		stdout, err := cmd.StdoutPipe()
		s.must(err)
		s.must(cmd.Start())
		s.stop = func() { stdin.Close(); _ = cmd.Wait() }
		child = &tapeChild{lines: bufio.NewReader(stdout), Writer: io.MultiWriter(stdin, &s.sent), copyTo: s.tape}
	}
	return openCodex(s.t.Context(), child, &launch)
}

func (s *codexStage) mustOpen() plugin.LiveSession {
	s.t.Helper()
	session, err := s.open()
	s.must(err)
	return session
}

// turn has the model give these replies to one prompt.
func (s *codexStage) turn(session plugin.LiveSession, host *codexHost, replies ...modeltest.Reply) (plugin.Reply, error) {
	s.model.Enqueue(replies...)
	return session.Turn(s.t.Context(), plugin.Prompt{Text: "hello"}, host)
}

type tapeChild struct {
	io.Writer
	lines  interface{ ReadBytes(byte) ([]byte, error) }
	copyTo *bytes.Buffer
}

func (c *tapeChild) ReadLine() ([]byte, error) {
	line, err := c.lines.ReadBytes('\n')
	// That notification names the machine.
	if c.copyTo != nil && !bytes.Contains(line, []byte(`"remoteControl/status/changed"`)) {
		c.copyTo.Write(line)
	}
	return bytes.TrimSuffix(line, []byte("\n")), err
}

func (*tapeChild) CountAsDelta(int)  {}
func (*tapeChild) Wait() plugin.Exit { return plugin.Exit{} }

// A codexHost writes down a turn in short, and permits the commands in allowed.
type codexHost struct {
	allowed string
	log     []string
	session string
	// used adds up the ends of responses. They race with tool calls, so they are not in the log.
	used plugin.Usage
}

func (h *codexHost) String() string { return strings.Join(h.log, " ") }

func (h *codexHost) Emit(event plugin.Event) {
	entry := map[plugin.EventKind]string{
		plugin.StepStarted: "(", plugin.StepEnded: ")", plugin.CompactionStarted: "<compact", plugin.CompactionEnded: ">",
		plugin.TextDelta: event.Text, plugin.ThinkingDelta: "~" + event.Text,
	}[event.Kind]
	switch event.Kind {
	case plugin.StepEnded:
		if event.Usage.Total() > 0 {
			h.used = h.used.Plus(event.Usage)
			return
		}
	case plugin.SessionOpened:
		h.session = event.Text
		return
	case plugin.ThinkingEnd:
		entry = "thought:" + event.Thinking.Text
	case plugin.ToolCalled:
		entry = event.Call.Name + string(event.Call.Args)
	case plugin.ToolFinished:
		entry = fmt.Sprintf("=%q,error:%t", plugin.TextOf(event.Result.Parts), event.Result.IsError)
	case plugin.Retrying:
		entry = fmt.Sprintf("retry:%s:%d", event.Failure.Reason, event.Failure.Status)
	}
	h.log = append(h.log, entry)
}

func (h *codexHost) Permit(use plugin.ToolUse) plugin.Verdict {
	entry := "?" + string(use.Kind) + ":" + use.Command
	for _, path := range use.Paths {
		entry += filepath.Base(path)
	}
	h.log = append(h.log, entry)
	return plugin.Verdict{Allowed: use.Command != "" && use.Command == h.allowed}
}
