package pinch_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

// startExample builds an engine in a scratch folder. Its primary model, local/small,
// gives these replies from a server on loopback, and its fallback is echo-cli.
func startExample(replies ...modeltest.Reply) (engine *pinch.Engine, stop func()) {
	server, err := modeltest.Listen(0)
	panicOn(err)
	server.Enqueue(replies...)
	stateDir, err := os.MkdirTemp("", "pinch")
	panicOn(err)

	cfg, err := config.Parse(fmt.Appendf(nil, `{
		models: {providers: {local: {api: "openai-completions", baseUrl: %q}}},
		agents: {defaults: {model: {primary: "local/small", fallbacks: ["echo-cli/demo"]}}},
	}`, server.BaseURL(modeltest.OpenAIChat)), config.Source{StateDir: stateDir})
	panicOn(err)
	engine, err = pinch.New(cfg, pinch.Options{Plugins: plugins.Standard()})
	panicOn(err)
	return engine, func() {
		server.Close()
		panicOn(errors.Join(engine.Close(), os.RemoveAll(stateDir)))
	}
}

func panicOn(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleEngine_Run_streaming() {
	engine, stop := startExample(modeltest.Text("One,", " two,", " three."))
	defer stop()

	_, err := engine.Run(context.Background(), pinch.Turn{
		Message: "Count to three.",
		OnEvent: func(event pinch.Event) {
			switch event.Kind {
			case pinch.AttemptStarted:
				fmt.Print(event.Model, ": ")
			case pinch.Text:
				fmt.Print(event.Text)
			case pinch.Reset:
				fmt.Println(" [withdrawn]")
			}
		},
	})
	panicOn(err)
	// Output: local/small: One, two, three.
}

// The primary answers one turn and fails the next. The fallback is sent both.
func ExampleEngine_Run_failover() {
	engine, stop := startExample(modeltest.Text("Noted."), modeltest.Status(http.StatusUnauthorized))
	defer stop()

	_, err := engine.Run(context.Background(), pinch.Turn{Message: "The code word is plum."})
	panicOn(err)
	result, err := engine.Run(context.Background(), pinch.Turn{Message: "What is the code word?"})
	panicOn(err)

	for _, attempt := range result.Attempts {
		fmt.Println(attempt.Ref(), attempt.Outcome)
	}
	// echo-cli repeats what it is sent.
	fmt.Println("it was sent the code word:", strings.Contains(result.Text, "plum"))
	// Output:
	// local/small failed
	// echo-cli/demo success
	// it was sent the code word: true
}

// A call to one of the caller's tools ends the turn. The next turn brings its result.
func ExampleEngine_Run_tools() {
	engine, stop := startExample(modeltest.Call("weather", `{"city":"Oslo"}`), modeltest.Text("Take a coat."))
	defer stop()

	turn := pinch.Turn{
		Plain:    true,
		Messages: []plugin.Message{plugin.TextMessage(plugin.User, "What should I wear in Oslo?")},
		Tools: []plugin.ToolSpec{{
			Name: "weather", Description: "Tells a city's weather.",
			Schema: []byte(`{"type": "object", "properties": {"city": {"type": "string"}}}`),
		}},
	}
	result, err := engine.Run(context.Background(), turn)
	panicOn(err)
	call := result.ToolCalls[0]
	fmt.Println(result.Stop, call.Name, string(call.Args))

	weather := plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: "2 °C"}}}
	turn.Messages = append(turn.Messages,
		plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{{Call: &call}}},
		plugin.Message{Role: plugin.User, Parts: []plugin.Part{{Result: &weather}}})
	result, err = engine.Run(context.Background(), turn)
	panicOn(err)
	fmt.Println(result.Text)
	// Output:
	// tool_use weather {"city":"Oslo"}
	// Take a coat.
}

func ExampleEngine_Plan() {
	engine, stop := startExample()
	defer stop()

	plan, err := engine.Plan(context.Background(), pinch.Turn{Message: "hi"})
	panicOn(err)
	for _, step := range plan.Steps {
		fmt.Println(step.Role, step.Ref, step.Kind)
	}
	// Output:
	// primary local/small api
	// fallback echo-cli/demo cli
}

func ExampleEngine_Sessions() {
	engine, stop := startExample()
	defer stop()
	for _, key := range []string{"work", "home", "home"} {
		_, err := engine.Run(context.Background(), pinch.Turn{SessionKey: key, Message: "hi"})
		panicOn(err)
	}

	sessions, err := engine.Sessions(pinch.SessionFilter{})
	panicOn(err)
	for _, session := range sessions {
		fmt.Println(session.Key, "has", session.Messages, "messages")
	}
	// Unordered output:
	// home has 4 messages
	// work has 2 messages
}

func ExampleEngine_Transcript() {
	engine, stop := startExample(modeltest.Text("Hello."))
	defer stop()
	result, err := engine.Run(context.Background(), pinch.Turn{SessionKey: "work", Message: "hi"})
	panicOn(err)

	transcript, err := engine.Transcript(result.Agent, "work", 0)
	panicOn(err)
	for _, entry := range transcript.Entries {
		fmt.Printf("%s: %s\n", entry.Role, plugin.TextOf(entry.Parts))
	}
	// Output:
	// user: hi
	// assistant: Hello.
}

func ExampleEngine_DeleteSession() {
	engine, stop := startExample()
	defer stop()
	result, err := engine.Run(context.Background(), pinch.Turn{SessionKey: "work", Message: "hi"})
	panicOn(err)

	panicOn(engine.DeleteSession(context.Background(), result.Agent, "work"))
	_, err = engine.Transcript(result.Agent, "work", 0)
	refusal, refused := errors.AsType[*pinch.RequestError](err)
	fmt.Println("gone:", refused && refusal.NotFound)
	// Output: gone: true
}
