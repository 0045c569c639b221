// Package fakecli lets a test binary stand in for Claude Code. The stand-in
// speaks its stream format, keeps its transcript files, and asks a model
// server, so that a test can assert on what reached the model. It starts in
// milliseconds; the end-to-end tests hold the real program to the same.
package fakecli

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

// URLVariable holds the model server's URL. It is also what makes [Main] take over.
const URLVariable = "FAKE_CLAUDE_URL"

// version is the release that the stand-in imitates.
const version = "2.1.358"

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
	// last is the id of the transcript's last row.
	last     any
	messages []object
}

func run() error {
	if slices.Contains(os.Args, "--version") {
		fmt.Println(version, "(Claude Code)")
		return nil
	}
	c := &claude{id: flagValue("--session-id", "--resume")}
	c.path = filepath.Join(os.Getenv("HOME"), ".claude", "projects", "fake", c.id+".jsonl")
	system, _ := os.ReadFile(flagValue("--system-prompt-file", "--append-system-prompt-file"))
	c.system = string(system)
	if flagValue("--resume") != "" && !c.load() {
		say(object{
			"type": "result", "subtype": "error_during_execution", "is_error": true,
			"errors": []string{"No conversation found with session ID: " + c.id}, "startup_failure_reason": "resume_target_not_found",
		})
		return io.EOF
	}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		var prompt struct {
			UUID    string `json:"uuid"`
			Message object `json:"message"`
		}
		if err := plugin.DecodeJSON(lines.Bytes(), &prompt); err != nil {
			return err
		}
		say(object{"type": "system", "subtype": "init", "session_id": c.id, "claude_code_version": version})
		c.keep(prompt.UUID, prompt.Message)
		result := c.turn()
		result["type"], result["session_id"], result["user_message_uuids"] = "result", c.id, []string{prompt.UUID}
		say(result)
	}
	return lines.Err()
}

func say(line object) { _ = plugin.WriteJSONLine(os.Stdout, line) }

func (c *claude) load() bool {
	data, err := os.ReadFile(c.path)
	for line := range bytes.Lines(data) {
		var row struct {
			UUID    string `json:"uuid"`
			Message object `json:"message"`
		}
		if plugin.DecodeJSON(line, &row) == nil {
			c.last, c.messages = row.UUID, append(c.messages, row.Message)
		}
	}
	return err == nil
}

func (c *claude) keep(id string, message object) {
	_ = os.MkdirAll(filepath.Dir(c.path), 0o700)
	if file, err := os.OpenFile(c.path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err == nil {
		_ = plugin.WriteJSONLine(file, object{"parentUuid": c.last, "uuid": id, "type": message["role"], "message": message, "timestamp": time.Now()})
		_ = file.Close()
	}
	c.last, c.messages = id, append(c.messages, message)
}

type response struct {
	Content []object `json:"content"`
	Usage   object   `json:"usage"`
	Error   struct {
		Message string `json:"message"`
	} `json:"error"`
}

// turn asks the model until it answers in words, and returns the result's fields.
func (c *claude) turn() object {
	for attempt := 1; ; attempt++ {
		var reply response
		status, header := post(os.Getenv(URLVariable)+"/v1/messages", object{
			"model": cmp.Or(flagValue("--model"), "default"), "max_tokens": 1000, "system": c.system, "messages": c.messages,
			"output_config": object{"effort": flagValue("--effort")},
		}, &reply, "x-api-key", os.Getenv("ANTHROPIC_API_KEY"))
		switch {
		case status == http.StatusOK:
			if text, done := c.step(reply); done {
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
}

// step prints one message of the model, and runs its calls over the bridge.
func (c *claude) step(reply response) (text string, done bool) {
	message := object{"id": "msg_" + uuid.New().String(), "role": "assistant", "content": reply.Content, "usage": reply.Usage}
	c.keep(uuid.New().String(), object{"role": "assistant", "content": reply.Content})
	say(object{"type": "assistant", "message": message})
	var results []object
	for _, block := range reply.Content {
		if block["type"] != "tool_use" {
			text, _ = block["text"].(string)
			continue
		}
		var answer struct {
			Result struct {
				Content []object `json:"content"`
			} `json:"result"`
		}
		post(os.Getenv("OPENCLAW_MCP_URL"), object{
			"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": object{"name": block["name"], "arguments": block["input"]},
		}, &answer, "Authorization", "Bearer "+os.Getenv("OPENCLAW_MCP_TOKEN"))
		results = append(results, object{"type": "tool_result", "tool_use_id": block["id"], "content": answer.Result.Content})
		say(object{"type": "user", "message": object{"role": "user", "content": results[len(results)-1:]}})
	}
	if len(results) > 0 {
		c.keep(uuid.New().String(), object{"role": "user", "content": results})
	}
	return text, len(results) == 0
}

// post returns a status of zero if the exchange broke off.
func post(url string, body object, into any, header, value string) (int, http.Header) {
	data, _ := plugin.EncodeJSON(body)
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(data))
	if err != nil {
		return 0, nil
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	request.Header.Set(header, value)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	if data, err = io.ReadAll(response.Body); err != nil || plugin.DecodeJSON(data, into) != nil {
		return 0, nil
	}
	return response.StatusCode, response.Header
}
