//go:build e2e

package e2e

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// modelRequests holds a streaming request for each API, by path.
func modelRequests(model string) map[string]string {
	messages := []object{{"role": "user", "content": "hi"}}
	return map[string]string{
		"/v1/chat/completions": toJSON(object{"model": model, "stream": true, "messages": messages}),
		"/v1/responses":        toJSON(object{"model": model, "stream": true, "input": messages}),
		"/v1/messages":         toJSON(object{"model": model, "stream": true, "messages": messages, "max_tokens": 100}),
	}
}

// assertRefused checks a status, and that the body has the error shape of the path's API.
func assertRefused(t *testing.T, what, path string, reply httpReply, status int) {
	t.Helper()
	var body struct {
		Type  string `json:"type"`
		Error object `json:"error"`
	}
	err := json.Unmarshal([]byte(reply.body), &body)
	_, hasCode := body.Error["code"]
	shaped := err == nil && body.Error["message"] != nil && body.Error["type"] != nil
	if anthropic := path == "/v1/messages"; reply.status != status || !shaped || anthropic != (body.Type == "error") || anthropic == hasCode {
		t.Errorf("%s on %s: want %d in that API's shape, got %d: %s", what, path, status, reply.status, reply.body)
	}
}

func TestGatewayRefusesInEachAPIsShape(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	g := w.startGateway()
	oversized := `{"model":"` + strings.Repeat("x", 32<<20) + `"}`
	for path, body := range modelRequests("auto") {
		assertRefused(t, "no token", path, g.send(path, body, "Authorization", ""), http.StatusUnauthorized)
		assertRefused(t, "a foreign Host", path, g.send(path, body, "Host", "rebound.example"), http.StatusForbidden)
		assertRefused(t, "a foreign Origin", path, g.send(path, body, "Origin", "https://page.example"), http.StatusForbidden)
		assertRefused(t, "a cut body", path, g.send(path, body[:len(body)/2]), http.StatusBadRequest)
		assertRefused(t, "a deep body", path, g.send(path, strings.Repeat("[", 1<<20)), http.StatusBadRequest)
		assertRefused(t, "an oversized body", path, g.send(path, oversized), http.StatusRequestEntityTooLarge)
	}
	if model.Count() > 0 {
		t.Error("a refused request reached the model")
	}
	model.Always(modeltest.NoCredit())
	for path, body := range modelRequests("auto") {
		assertRefused(t, "a chain that fails before any text", path, g.send(path, body), http.StatusPaymentRequired)
	}
}

func TestGatewayRefusesPastItsQueueAndStopEmptiesIt(t *testing.T) {
	t.Parallel()
	const admitted = 1 + 256
	w, model := claudeWorld(t)
	model.Enqueue(modeltest.Hang())
	g := w.startGateway()
	requests := modelRequests("pinch")
	replies := make(chan httpReply, admitted+1)
	ask := func() { replies <- g.send("/v1/responses", requests["/v1/responses"], "X-Pinch-Session", "busy") }
	go ask()
	g.awaitCalls(model, 1)
	for range admitted {
		go ask()
	}
	// The one too many is the first to be answered.
	assertRefused(t, "a full queue", "/v1/responses", <-replies, http.StatusTooManyRequests)
	for path, body := range requests {
		reply := g.send(path, body, "X-Pinch-Session", "busy")
		assertRefused(t, "a full queue", path, reply, http.StatusTooManyRequests)
		if reply.header.Get("Retry-After") == "" {
			t.Errorf("%s did not say when to come back", path)
		}
	}

	g.turn(pinch.Turn{SessionKey: "other", Message: "Meanwhile."})

	w.ask("/stop", "--session-key", "busy")
	for range admitted {
		assertRefused(t, "a stopped turn", "/v1/responses", <-replies, http.StatusConflict)
	}
	g.turn(pinch.Turn{SessionKey: "busy", Message: "Again."})
	if model.Count() != 3 {
		t.Errorf("the model was called %d times", model.Count())
	}
}

func TestGatewayIsNotHeldUpByASlowOrVanishedClient(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	g := w.startGateway()
	address := strings.TrimPrefix(g.url, "http://")
	body := modelRequests("auto")["/v1/messages"]
	request := fmt.Sprintf("POST /v1/messages HTTP/1.1\r\nHost: %s\r\nX-Api-Key: %s\r\nContent-Length: %d\r\n\r\n%s", address, g.token, len(body), body)
	model.Enqueue(modeltest.Text(strings.Repeat("More than a socket holds. ", 100_000)).Then(modeltest.Hang()))
	// These stall in the headers, in the body, and without reading the answer.
	for _, sent := range []string{request[:30], request[:len(request)-5], request} {
		conn, err := net.Dial("tcp", address)
		w.must(err)
		defer conn.Close()
		_, err = conn.Write([]byte(sent))
		w.must(err)
	}
	g.awaitCalls(model, 1)

	model.Enqueue(modeltest.Text("Half of it\n", "and more\n").Then(modeltest.Hang()))
	ctx, vanish := context.WithCancel(t.Context())
	response, err := g.open(ctx, "/v1/messages", body, "X-Pinch-Session", "shared")
	vanish()
	w.must(err)
	response.Body.Close()

	if reply := g.send("/v1/messages", body, "X-Pinch-Session", "shared"); reply.status != http.StatusOK || !strings.Contains(reply.body, "answer-3.") {
		t.Errorf("the next turn of the vanished client's session got %+v", reply)
	}
}

func TestGatewayRefusesItsOwnBackend(t *testing.T) {
	t.Parallel()
	w, _ := claudeWorld(t)
	w.chain(claudeCLI.ref(), "echo-cli/last")
	g := w.startGateway()
	w.write(".claude/settings.json", toJSON(object{"env": object{"ANTHROPIC_BASE_URL": g.url, "ANTHROPIC_AUTH_TOKEN": g.token}}))
	result := g.turn(pinch.Turn{Message: "hi", Timeout: patience / 2})
	if result.Provider != "echo-cli" || !strings.Contains(result.Attempts[0].Error, "backend of the gateway") {
		t.Errorf("got %+v", result)
	}
}
