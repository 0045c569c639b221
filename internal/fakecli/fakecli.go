// Package fakecli lets a test binary stand in for Claude Code. The stand-in
// speaks its stream format, keeps its transcript files, and asks a model
// server, so that a test can assert on what reached the model. It starts in
// milliseconds; the end-to-end tests hold the real program to the same.
package fakecli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

// URLVariable holds the model server's URL. It is also what makes [Main] take over.
const URLVariable = "FAKE_CLAUDE_URL"

// version is the release that the stand-in imitates.
const version = "2.1.361"

type object = map[string]any

// Main runs the stand-in and exits, if this process was started as one. Call it
// first in TestMain.
func Main() {
	if os.Getenv(URLVariable) == "" {
		return
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func flagValue(names ...string) string {
	_, values := plugin.CutFlag(os.Args[1:], names...)
	return strings.Join(values, "")
}

type claude struct {
	id, path, system string
	rows             []row
	// interrupt ends the turn that is running.
	interrupt atomic.Pointer[context.CancelFunc]
}

// A line is what comes on stdin.
type line struct {
	Type        string  `json:"type"`
	UUID        string  `json:"uuid"`
	Message     message `json:"message"`
	ShouldQuery *bool   `json:"shouldQuery"`
	RequestID   string  `json:"request_id"`
	Request     request `json:"request"`
}

func run() error {
	if slices.Contains(os.Args, "--version") {
		fmt.Println(version, "(Claude Code)")
		return nil
	}
	c := &claude{id: flagValue("--session-id", "--resume")}
	system, _ := os.ReadFile(flagValue("--system-prompt-file", "--append-system-prompt-file"))
	c.system = string(system)
	if !c.load() && flagValue("--resume") != "" {
		say(object{
			"type": "result", "subtype": "error_during_execution", "is_error": true,
			"errors": []string{"No conversation found with session ID: " + c.id}, "startup_failure_reason": "resume_target_not_found",
		})
		return io.EOF
	}
	queue := make(chan line, 1000)
	var readErr error
	go func() {
		defer close(queue)
		readErr = c.readStdin(queue)
	}()
	for next := range queue {
		c.take(next)
	}
	return readErr
}

func (c *claude) readStdin(queue chan<- line) error {
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		var next line
		if err := plugin.DecodeJSON(lines.Bytes(), &next); err != nil {
			return err
		}
		if cancel := c.interrupt.Load(); cancel != nil && next.Request.Subtype == "interrupt" {
			(*cancel)()
		}
		queue <- next
	}
	return lines.Err()
}

func (c *claude) take(next line) {
	if next.Type == "control_request" {
		say(object{"type": "control_response", "response": object{"subtype": "success", "request_id": next.RequestID, "response": c.obey(next.Request)}})
		return
	}
	if next.Type == "user" {
		say(object{"type": "system", "subtype": "init", "session_id": c.id, "claude_code_version": version, "model": modelName()})
	}
	c.keep(next.UUID, next.Message)
	if next.Type != "user" {
		return
	}
	result := object{"subtype": "success", "result": ""}
	if next.ShouldQuery == nil || *next.ShouldQuery {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		c.interrupt.Store(&cancel)
		result = c.turn(ctx)
	}
	result["type"], result["session_id"], result["user_message_uuids"] = "result", c.id, []string{next.UUID}
	say(result)
}

func modelName() string { return cmp.Or(flagValue("--model"), "default") }

func say(line object) { _ = plugin.WriteJSONLine(os.Stdout, line) }

type response struct {
	Content []object `json:"content"`
	Usage   object   `json:"usage"`
	Error   struct {
		Message string `json:"message"`
	} `json:"error"`
}

// turn asks the model until it answers in words, and returns the result's fields.
func (c *claude) turn(ctx context.Context) object {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		var reply response
		status, header := post(ctx, os.Getenv(URLVariable)+"/v1/messages", object{
			"model": modelName(), "max_tokens": 1000, "system": c.system, "messages": c.messages(),
			"output_config": object{"effort": flagValue("--effort")},
		}, &reply, "x-api-key", os.Getenv("ANTHROPIC_API_KEY"))
		switch {
		case status == http.StatusOK:
			if text, done := c.step(ctx, reply); done {
				return object{"subtype": "success", "result": text, "usage": reply.Usage}
			}
		case attempt <= 2 && (status == 0 || status == http.StatusTooManyRequests || status >= 500):
			seconds, _ := strconv.Atoi(header.Get("Retry-After"))
			delay := max(200*time.Millisecond, time.Duration(seconds)*time.Second)
			say(object{"type": "system", "subtype": "api_retry", "attempt": attempt, "retry_delay_ms": delay.Milliseconds(), "error_status": status, "error": "unknown"})
			time.Sleep(delay)
		default:
			return object{"subtype": "success", "is_error": true, "api_error_status": status, "result": "API Error: " + reply.Error.Message}
		}
	}
	return object{"subtype": "error_during_execution", "is_error": true, "terminal_reason": "aborted_tools"}
}

// step prints one message of the model, and runs its calls over the bridge.
func (c *claude) step(ctx context.Context, reply response) (text string, done bool) {
	printed := object{"id": "msg_" + uuid.New().String(), "role": "assistant", "content": reply.Content, "usage": reply.Usage}
	c.keep(uuid.New().String(), message{"assistant", reply.Content})
	say(object{"type": "assistant", "message": printed})
	var results []object
	for _, block := range reply.Content {
		if block["type"] != "tool_use" {
			text, _ = block["text"].(string)
			continue
		}
		var answer struct {
			Result struct {
				Content []object `json:"content"`
				Meta    object   `json:"_meta"`
			} `json:"result"`
		}
		post(ctx, os.Getenv("OPENCLAW_MCP_URL"), object{
			"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": object{"name": block["name"], "arguments": block["input"]},
		}, &answer, "Authorization", "Bearer "+os.Getenv("OPENCLAW_MCP_TOKEN"))
		done = done || answer.Result.Meta["claude/endTurn"] == true
		results = append(results, object{"type": "tool_result", "tool_use_id": block["id"], "content": answer.Result.Content})
		say(object{"type": "user", "message": object{"role": "user", "content": results[len(results)-1:]}})
	}
	if len(results) > 0 {
		c.keep(uuid.New().String(), message{"user", results})
	}
	return text, done || len(results) == 0
}

// post returns a status of zero if the exchange broke off.
func post(ctx context.Context, url string, body object, into any, header, value string) (int, http.Header) {
	data, _ := plugin.EncodeJSON(body)
	asked, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(data))
	if err != nil {
		return 0, nil
	}
	asked.Header.Set("Content-Type", "application/json")
	asked.Header.Set("Accept", "application/json, text/event-stream")
	asked.Header.Set(header, value)
	response, err := http.DefaultClient.Do(asked)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	if data, err = io.ReadAll(response.Body); err != nil || plugin.DecodeJSON(data, into) != nil {
		return 0, nil
	}
	return response.StatusCode, response.Header
}
