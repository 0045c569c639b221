//go:build e2e

package e2e

import (
	"context"
	"encoding/json/jsontext"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"example.com/pinch/internal/bridge"
	"example.com/pinch/plugin"
)

// withGlobSync lets the suite load on Node 20, which lacks an import that only
// its report command uses.
const withGlobSync = `import { register } from "node:module";
const fs = "data:text/javascript," + encodeURIComponent('export * from "node:fs"; export const globSync = undefined;');
register("data:text/javascript," + encodeURIComponent(` + "`" + `
	export const resolve = (name, from, next) =>
		next(name === "fs" && from.parentURL?.includes("/conformance/dist/") ? "${fs}" : name, from);` + "`" + `));
`

// The other scenarios are for what the bridge does not offer: resources,
// prompts, completion, sampling, elicitation, audio, and streamed replies.
func TestBridgePassesMCPConformance(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	address := conformanceBridge(t)
	suite, err := exec.LookPath("conformance")
	w.must(err)
	preload := w.write("preload.mjs", withGlobSync)
	passed := regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed`)
	for scenario := range strings.FieldsSeq(`server-initialize ping logging-set-level tools-list tools-call-simple-text
		tools-call-image tools-call-error json-schema-2020-12 dns-rebinding-protection`) {
		result := w.start(w.command("node", "--import", preload, suite, "server", "--url", address, "--scenario", scenario)).wait()
		if result.exit != 0 || !passed.MatchString(result.stdout) {
			t.Errorf("%s: %s", scenario, result)
		}
	}
}

// conformanceBridge serves the tools that the suite expects. The suite cannot
// send a token, so a proxy adds it.
func conformanceBridge(t *testing.T) string {
	results := map[string]plugin.ToolResult{
		"test_simple_text":    {Parts: []plugin.Part{{Text: "some text"}}},
		"test_image_content":  {Parts: []plugin.Part{{Image: &plugin.Image{MediaType: "image/png", Data: []byte("\x89PNG")}}}},
		"test_error_handling": {Parts: []plugin.Part{{Text: "it failed"}}, IsError: true},
	}
	tools := []plugin.ToolSpec{{Name: "json_schema_2020_12_tool", Description: "Has a modern schema.", Schema: jsontext.Value(`{
		"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "additionalProperties": false,
		"$defs": {"address": {"type": "object"}}, "properties": {"address": {"$ref": "#/$defs/address"}}}`)}}
	for name := range results {
		tools = append(tools, plugin.ToolSpec{Name: name, Description: "Gives a fixed result."})
	}
	b := bridge.New()
	t.Cleanup(func() { _ = b.Close() })
	pass, err := b.Open(tools)
	if err != nil {
		t.Fatal(err)
	}
	pass.Grant(func(_ context.Context, name string, _ jsontext.Value) plugin.ToolResult { return results[name] })

	target, _ := url.Parse(pass.URL)
	proxy := httptest.NewUnstartedServer(nil)
	// Only the proxy's own address is translated, so the bridge judges all others.
	translate := strings.NewReplacer(proxy.Listener.Addr().String(), target.Host).Replace
	proxy.Config.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL, r.Out.Host = target, translate(r.In.Host)
		r.Out.Header.Set("Origin", translate(r.In.Header.Get("Origin")))
		r.Out.Header.Set("Authorization", "Bearer "+pass.Token)
	}}
	proxy.Start()
	t.Cleanup(proxy.Close)
	return proxy.URL + target.Path
}
