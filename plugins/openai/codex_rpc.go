package openai

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

// codexClientName is recorded by Codex as the originator of pinch's threads.
const codexClientName = "pinch"

// A codexClient talks to a `codex app-server`, which speaks JSON-RPC with one
// message a line. It reads only while a caller waits, so it needs no goroutine.
type codexClient struct {
	child  plugin.Child
	lastID int
	// handle is given Codex's own requests and notifications. If it is nil, they
	// are dropped.
	handle func(*codexMessage) error
}

type codexMessage struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params jsontext.Value `json:"params"`
	Result jsontext.Value `json:"result"`
	Error  *codexRPCError `json:"error"`
}

// withAppServer runs an app server outside any turn for as long as use takes.
func withAppServer(ctx context.Context, program plugin.Program, env plugin.Env, use func(*codexClient) error) error {
	args := slices.Concat(program.Config.Args, codexStartFlags(env))
	converse := func(child plugin.Child) error {
		client := &codexClient{child: child}
		if err := client.initialize(); err != nil {
			return err
		}
		return use(client)
	}
	// In older releases, all but one of the servers that create a home's
	// databases at the same moment fail to start.
	const maxStarts = 3
	for start := 1; ; start++ {
		err := program.Talk(ctx, args, env, converse)
		if err == nil || start == maxStarts || !strings.Contains(err.Error(), "failed to initialize sqlite state") {
			return err
		}
	}
}

func (c *codexClient) initialize() error {
	err := c.call("initialize", table{
		"clientInfo": table{"name": codexClientName, "version": "1"},
		"capabilities": table{
			// For the environments parameter.
			"experimentalApi": true,
			// These repeat what the finished items say, and would use up the output limit.
			"optOutNotificationMethods": []string{
				"item/commandExecution/outputDelta", "item/fileChange/outputDelta", "turn/diff/updated",
				"rawResponseItem/completed",
			},
		},
	}, nil)
	if err != nil {
		return err
	}
	return c.send(table{"method": "initialized"})
}

// call sends a request and handles what arrives until its response does.
func (c *codexClient) call(method string, params table, result any) error {
	c.lastID++
	if err := c.send(table{"id": c.lastID, "method": method, "params": params}); err != nil {
		return err
	}
	for {
		response, err := c.next()
		switch {
		case err != nil:
			return err
		case response == nil || string(response.ID) != fmt.Sprint(c.lastID):
			continue
		case response.Error != nil:
			return &codexRefusal{response.Error.failure(method)}
		case result == nil:
			return nil
		}
		if err := plugin.DecodeJSON(response.Result, result); err != nil {
			return &plugin.Failure{Reason: plugin.Format, Message: fmt.Sprintf("unreadable answer to %s: %v", method, err)}
		}
		return nil
	}
}

// send explains a closed stdin by why the process ended.
func (c *codexClient) send(message table) error {
	if plugin.WriteJSONLine(c.child, message) == nil {
		return nil
	}
	for {
		// Its last words may be on stdout.
		if _, err := c.child.ReadLine(); err != nil {
			return c.child.Wait().Failure()
		}
	}
}

// next reads one line. It returns a response, and handles anything else.
func (c *codexClient) next() (*codexMessage, error) {
	line, err := c.child.ReadLine()
	if err != nil {
		return nil, err
	}
	var message codexMessage
	if plugin.DecodeJSON(line, &message) != nil {
		return nil, nil // A wrapper's banner.
	}
	if message.Method == "" {
		return &message, nil
	}
	if c.handle == nil {
		return nil, nil
	}
	return nil, c.handle(&message)
}
