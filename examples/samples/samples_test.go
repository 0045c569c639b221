package samples

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheGuideShowsCodeThatCompiles(t *testing.T) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	source := squeeze(read(t, "samples.go") + read(t, "../custom-backend/main.go") +
		read(t, "../../example_test.go") + read(t, "../../conformance/example_test.go"))
	blocks := strings.Split(read(t, "../../docs/plugins.md"), "```go\n")[1:]
	if len(blocks) == 0 {
		t.Fatal("the guide has no code")
	}
	for _, block := range blocks {
		if code, _, _ := strings.Cut(block, "```"); !strings.Contains(source, squeeze(code)) {
			t.Errorf("this is in no Go file:\n%s", code)
		}
	}
}

func ask(t *testing.T, configText, model string) *pinch.Result {
	t.Helper()
	home := t.TempDir()
	cfg, err := config.Parse([]byte(configText), config.Source{Environ: []string{"HOME=" + home, "PINCH_HOME=" + home, "ACME_API_KEY=key"}})
	if err != nil {
		t.Fatal(err)
	}
	engine, err := pinch.New(cfg, pinch.Options{Plugins: append(plugins.Standard(), Backend, Live, Provider, Tool, Transforms)})
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	result, err := engine.Run(t.Context(), pinch.Turn{Message: "Bluebird?", Model: model, Thinking: plugin.ThinkLow})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestBackendRunsOnceOrLive(t *testing.T) {
	script := filepath.Join(t.TempDir(), "acme")
	const acme = `read -r prompt
case $prompt in '{'*) how=live ;; *) how=once ;; esac
echo 'acme 1.0'
printf '{"type":"delta","text":"%s"}\n' "project x" " $how $1 $2"
echo '{"type":"done","session":"s1"}'
`
	if err := os.WriteFile(script, []byte(acme), 0o600); err != nil {
		t.Fatal(err)
	}
	for live, how := range map[string]string{"none": "once", "acme-stdio": "live"} {
		got := ask(t, fmt.Sprintf(`{agents: {defaults: {cliBackends: {"acme-cli": {command: "/bin/sh", args: [%q], liveSession: %q}}}}}`, script, live), "acme-cli")
		if want := "Bluebird " + how + " --effort low"; got.Text != want || got.CLISessionID != "s1" {
			t.Errorf("got %q in session %q, want %q", got.Text, got.CLISessionID, want)
		}
	}
}

func TestProviderCallsTheTool(t *testing.T) {
	server := modeltest.Start(t)
	server.Enqueue(modeltest.Call("count_words", `{"text":"one two three"}`))
	ask(t, fmt.Sprintf(`{models: {providers: {acme: {baseUrl: %q}}}}`, server.BaseURL(modeltest.OpenAIChat)), "acme/model")
	request := server.Last()
	if results := request.ToolResults(); len(results) != 1 || results[0].Text != "3" || request.Key != "key" || request.Count("Project X?") != 1 {
		t.Errorf("the model was sent %s", request.Body)
	}
}
