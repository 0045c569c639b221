//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/pinch/modeltest"
)

// planted starts every secret, so that even a cut one is found.
const planted = "pLaNtEd-"

// blab is a CLI that gives away the variable named by its model, in its error or
// in a tool's result. It also notes its arguments and its token for the bridge.
const blab = `#!/bin/sh
echo "$@" >>"$HOME/argv"
echo "$OPENCLAW_MCP_TOKEN" >>"$HOME/tokens"
case $2 in
tool)
	echo '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t","name":"Bash","input":{}}]}}'
	echo '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t","content":"'$(env | grep -e pLaNtEd -e MCP_TOKEN)'"}]}}'
	echo '{"type":"result","result":"done"}' ;;
cut) printf '%0185d%s\n' 0 "$BACKEND_TOKEN" ;;
*) echo "401 refused: $(printenv "$2")" >&2; exit 1 ;;
esac
`

// plantSecrets configures every kind of secret, and returns the refs that fail by quoting one.
func (w *world) plantSecrets() (refs []string) {
	echo := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		message := fmt.Sprint("refused ", r.URL, r.Header["Authorization"], r.Header["X-Api-Key"], r.Header["X-Goog-Api-Key"], r.Header["X-Extra"])
		if strings.Contains(string(body), planted) {
			w.t.Errorf("a secret was sent as part of a conversation: %s", body)
		}
		out.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(out, toJSON(object{"error": object{"message": message}}))
	}))
	w.t.Cleanup(echo.Close)
	withLogin := func(url string) string { return strings.Replace(url, "//", "//user:"+planted+"password@", 1) }

	w.env["ARG_SECRET"], w.env["SHELL_API_KEY"], w.env["FROM_ENV"] = planted+"arg", planted+`sh"ell`, planted+"env"
	w.env["ALL_PROXY"] = withLogin(modeltest.RefusedURL(w.t))
	w.write(filepath.Join(w.state, ".env"), "DOT_TOKEN="+planted+"dotenv\n")
	for i, protocol := range modeltest.Protocols() {
		id := fmt.Sprint("api", i)
		w.set("models.providers."+id, object{
			"api": protocol, "baseUrl": echo.URL + protocol.BasePath(), "headers": object{"X-Extra": planted + "header"},
			"apiKey": []string{planted + "key", "${FROM_ENV}", "${DOT_TOKEN}", planted + "a/b+c=="}[i],
		})
		refs = append(refs, id+"/model")
	}
	for id, url := range map[string]string{"basic": echo.URL, "away": modeltest.RefusedURL(w.t)} {
		w.set("models.providers."+id, object{"api": modeltest.OpenAIChat, "baseUrl": withLogin(url) + "/v1?key=" + planted + "query"})
		refs = append(refs, id+"/model")
	}

	program := w.write("blab", blab)
	w.set("agents.defaults.cliBackends", object{
		"blab": object{
			"command": program, "modelArg": "--model", "input": "stdin", "bundleMcp": true, "jsonlDialect": "claude-stream-json",
			"env": object{"BACKEND_TOKEN": planted + "backend-and-a-long-tail", "SERVICE": withLogin("https://example.com")},
		},
		"flagged":    object{"command": w.write("flagged", "#!/bin/sh\necho \"bad: $*\" >&2; exit 1\n"), "args": []string{"${ARG_SECRET}", "--api-key", planted + "flag", "--token=" + planted + "inline"}},
		"claude-cli": object{"command": w.write("broken", "#!/bin/sh\necho \"bad: $ANTHROPIC_API_KEY\" >&2; exit 1\n")},
	})
	for _, name := range []string{"BACKEND_TOKEN", "SERVICE", "SHELL_API_KEY", "ALL_PROXY", "PROFILE_KEY", "TEA", "TEA_SECRET", "OPENCLAW_MCP_TOKEN", "cut"} {
		refs = append(refs, "blab/"+name)
	}
	w.set("secrets.providers.vault", object{"source": "file", "mode": "singleValue", "path": w.write("vault", planted+"vault")})
	vault := object{"source": "file", "provider": "vault", "id": "value"}
	w.set("auth", object{
		"profiles": object{"blab:work": object{"env": object{"PROFILE_KEY": planted + "profile"}}, "claude-cli:work": object{"apiKey": vault}},
		"order":    object{"blab": []string{"blab:work"}, "claude-cli": []string{"claude-cli:work"}},
	})
	w.set("secrets.providers.pantry", object{"source": "file", "mode": "singleValue", "path": w.write("pantry", planted+"skill")})
	w.writeWorkspace("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews\nmetadata: {openclaw: {primaryEnv: TEA}}\n---\n")
	w.set("skills.entries.tea", object{"apiKey": merged(vault, object{"provider": "pantry"}), "env": object{"TEA_SECRET": planted + "skillenv"}})
	w.set("mcp.servers", object{
		"local":  object{"command": w.write("mcp", "#!/bin/sh\necho \"$KEY\"; echo \"$KEY\" >&2\n"), "env": object{"KEY": planted + "mcpenv"}},
		"remote": object{"url": withLogin(echo.URL) + "/mcp?token=" + planted + "mcpquery", "headers": object{"X-Extra": planted + "mcpheader"}},
	})
	w.set("gateway.auth.token", planted+"gateway")
	return append(refs, "flagged/model", "claude-cli/model")
}

func TestNoSecretIsShownStoredOrPassedAsAnArgument(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	refs := w.plantSecrets()
	// A last candidate that answers spares the others their retries.
	w.provider("sound", modeltest.Anthropic)
	w.chain(refs[0], append(refs[1:], "sound/model")...)

	shown := map[string]string{}
	run := func(lines ...string) {
		for _, line := range lines {
			got := w.pinch(strings.Fields(line)...)
			if shown[line] += got.stdout + got.stderr; got.exit == 2 {
				t.Errorf("%s", got)
			}
		}
	}
	// Each alone, since one's cooldown would hide the next.
	for _, ref := range refs {
		line := "agent -m hi --verbose --fallback sound/model --model " + ref
		w.set("agents.defaults.cliBackends.blab.env.ROUND", ref)
		if run(line); !strings.Contains(shown[line], "[redacted]") && ref != "away/model" {
			t.Errorf("%s quoted no secret, so it shows nothing:\n%s", ref, shown[line])
		}
	}
	run("agent -m hi --model blab/tool", "agent -m hi --json", "agent -m hi --json --model flagged", "agent --dry-run", "agent --dry-run --json", "agent -m /status")

	gateway := w.startGateway()
	for _, path := range []string{"/v1/chat/completions", "/v1/messages"} {
		for _, model := range []string{"pinch", "api1/model", "flagged/model"} {
			reply := gateway.send(path, chatOf(model, false, []string{"hi"}))
			shown[path+model] = fmt.Sprint(reply)
		}
	}
	run("agent -m again --verbose", "gateway status", "gateway status --json", "gateway install --print", "config get", "config validate", "sessions export main")
	for _, line := range []string{"doctor", "models list", "models status", "sessions list", "sessions show main", "usage"} {
		run(line, line+" --json")
	}
	for _, path := range []string{"/", "/healthz", "/metrics", "/v1/models", "/pinch/v1/status", "/pinch/v1/models", "/pinch/v1/sessions", "/pinch/v1/transcript?session=main", "/pinch/v1/usage"} {
		reply := gateway.send(path, "")
		if shown[path] = fmt.Sprint(reply); reply.status != http.StatusOK {
			t.Errorf("%s: %+v", path, reply)
		}
	}
	shown["the processes"] = fmt.Sprint(w.processes())
	gateway.signal(syscall.SIGTERM)
	shown["the log"] = gateway.wait().stderr

	for _, path := range append(filesUnder(w.state), filepath.Join(w.home, "argv")) {
		if data, _ := os.ReadFile(path); !slices.Contains([]string{"pinch.json5", ".env"}, filepath.Base(path)) {
			shown[path] = string(data)
		}
	}
	tokens, err := os.ReadFile(filepath.Join(w.home, "tokens"))
	w.must(err)
	secrets := append(strings.Fields(string(tokens)), planted, base64.StdEncoding.EncodeToString([]byte("user:" + planted))[:16])
	leak := regexp.MustCompile(".{0,80}(" + strings.Join(secrets, "|") + ").{0,30}")
	for where, text := range shown {
		if found := leak.FindAllString(text, 5); found != nil {
			t.Errorf("%s holds %q", where, found)
		}
	}
}
