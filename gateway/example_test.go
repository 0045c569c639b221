package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/gateway"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugins"
)

// This serves one OpenAI-compatible provider to a client of Anthropic's API.
func Example() {
	// A model server on loopback stands in for the provider.
	provider, err := modeltest.Listen(0)
	check(err)
	defer provider.Close()
	provider.Always(modeltest.Text("Hello."))
	stateDir, err := os.MkdirTemp("", "pinch")
	check(err)
	defer os.RemoveAll(stateDir)

	cfg, err := config.Parse(fmt.Appendf(nil, `{
		models: {providers: {local: {api: "openai-completions", baseUrl: %q}}},
		agents: {defaults: {model: "local/small"}},
		gateway: {auth: {token: "example-token"}},
	}`, provider.BaseURL(modeltest.OpenAIChat)), config.Source{StateDir: stateDir})
	check(err)
	engine, err := pinch.New(cfg, pinch.Options{Plugins: plugins.Standard(), KeepAlive: true})
	check(err)
	defer engine.Close()

	server, err := gateway.New(engine, gateway.Options{})
	check(err)
	url, err := server.Start(0)
	check(err)
	defer func() { check(server.Shutdown(context.Background())) }()

	request, err := http.NewRequest(http.MethodPost, url+"/v1/messages",
		strings.NewReader(`{"model": "auto", "max_tokens": 100, "messages": [{"role": "user", "content": "hi"}]}`))
	check(err)
	request.Header.Set("X-Api-Key", "example-token")
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer response.Body.Close()
	var message struct{ Content []struct{ Text string } }
	check(json.NewDecoder(response.Body).Decode(&message))
	fmt.Println(response.Header.Get("X-Pinch-Model"), "said:", message.Content[0].Text)
	// Output: local/small said: Hello.
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
