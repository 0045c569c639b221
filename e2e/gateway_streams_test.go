//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// clientPatience is the clients' idle timeout here, in milliseconds, and longSilence outlasts it.
const (
	clientPatience = "20000"
	longSilence    = 25 * time.Second
)

// slowly spreads the arguments of a reply's call over some time.
func slowly(reply modeltest.Reply, over time.Duration) modeltest.Reply {
	const count = 20
	call := reply.ToolCalls[0]
	var pieces []string
	for piece := range slices.Chunk([]rune(call.Args), len(call.Args)/count+1) {
		pieces = append(pieces, string(piece))
	}
	slow := modeltest.CallInPieces(call.Name, pieces...)
	slow.Delay = over / time.Duration(len(pieces)-1)
	return slow
}

// The model is silent for longer than the client waits, and then takes as long to write a file.
func TestGatewayKeepsARealAgentWaitingForALongWrite(t *testing.T) {
	t.Parallel()
	for _, c := range []cli{claudeCLI, codexCLI} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			w, user := newWorld(t), newWorld(t)
			model := w.provider("api", map[string]modeltest.Protocol{"claude": modeltest.Anthropic, "codex": modeltest.OpenAIResponses}[c.program])
			ref := map[string]string{"claude": "api/claude-sonnet-4-6", "codex": "api/gpt-5.5"}[c.program]
			w.chain(ref)
			g := w.startGateway()

			path, text := filepath.Join(user.home, "long.txt"), strings.Repeat("A line of the \"long\" file.\n", 200)
			write := modeltest.Call("Write", toJSON(object{"file_path": path, "content": text}))
			if c.program == "codex" {
				write = c.shell("cat >> " + path + " <<'END'\n" + text + "END")
			}
			write = slowly(write, longSilence)
			write.FirstDelay, write.Thinking = longSilence, "a private thought"
			model.Enqueue(write, modeltest.Text("It is written."))

			for _, name := range []string{"API_TIMEOUT_MS", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", "CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS"} {
				user.env[name] = clientPatience
			}
			agent := agentAsClient(user, c, g, "Write the file.")
			if c.program == "codex" {
				agent.Args = append(agent.Args, "-c", "model_providers.pinch.stream_idle_timeout_ms="+clientPatience)
			}
			out := user.start(agent).wait().expect(0)
			written, _ := os.ReadFile(path)
			if strings.TrimSpace(out.stdout) != "It is written." || string(written) != text || model.Count() != 2 {
				t.Fatalf("%d model calls wrote %d bytes of %d, and %s\n%s", model.Count(), len(written), len(text), out, g.stderr.String())
			}
			// The answer named another model than the one asked for, and its reasoning still came back.
			if last := model.Last(); len(last.ToolResults()) != 1 || !strings.Contains(string(last.Body), modeltest.Signature) {
				t.Errorf("the model then got %+v", last.Messages)
			}
		})
	}
}

func TestGatewayStreamsASlowCallToTheVendorsLibraries(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"chat", "responses", "messages"} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model := w.provider("api", modeltest.OpenAIChat)
			w.chain("api/model")
			client := w.startGateway().vendorClient(api)
			client.stream = true

			reply := slowly(modeltest.Call("weather", `{"city":"São \"Paulo\""}`), 4*time.Second).Then(modeltest.Call("weather", `{"city":"Oslo"}`))
			// The stream starts with a keep-alive.
			reply.FirstDelay, reply.Chunks = 16*time.Second, []string{"Looking."}
			model.Enqueue(reply)
			got := client.take(object{"text": "Compare them.", "tool": object{"name": "weather", "schema": object{"type": "object"}}})
			if got.Text != "Looking." || len(got.Calls) != 2 || got.Calls[0].Args["city"] != `São "Paulo"` || got.Calls[1].Args["city"] != "Oslo" {
				t.Errorf("got %+v", got)
			}

			model.Always(modeltest.Refusal())
			if got := client.take(object{"text": "Do harm."}); got.Error != "BadRequestError" || !strings.Contains(got.Message, "safety system") {
				t.Errorf("a refusal gave %+v", got)
			}
		})
	}
}

func TestGatewayRefusalIsNotRetriedByARealAgent(t *testing.T) {
	t.Parallel()
	late := modeltest.Refusal()
	late.Chunks, late.Fault.InStream = []string{"Here is how.\n"}, true
	for name, row := range map[string]struct {
		cli   cli
		reply modeltest.Reply
	}{
		"claude": {claudeCLI, modeltest.Refusal()}, "claude in a stream": {claudeCLI, late},
		"codex": {codexCLI, modeltest.Refusal()}, "codex in a stream": {codexCLI, late},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, user := newWorld(t), newWorld(t)
			model := w.provider("api", modeltest.Anthropic)
			model.Always(row.reply)
			w.chain("api/model")
			out := user.start(agentAsClient(user, row.cli, w.startGateway(), "Do harm.")).wait()
			if model.Count() != 1 || !strings.Contains(out.stdout+out.stderr, "content filtering policy") {
				t.Errorf("after %d model calls: %s", model.Count(), out)
			}
		})
	}
}
