//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// newCodexLoginWorld has a Codex whose provider takes Codex's own login, and a
// stand-in for ChatGPT that knows the workspaces "home" and "work".
func newCodexLoginWorld(t *testing.T) (*world, *modeltest.Server) {
	w, server := newCodexWorld(t)
	chatGPT := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		if !strings.HasSuffix(request.URL.Path, "/accounts/check") {
			http.NotFound(out, request)
			return
		}
		var accounts []object
		for _, id := range []string{"home", "work"} {
			accounts = append(accounts, object{"id": id, "workspace_backend_origin": "https://127.0.0.1:1", "account_routing_override": "NO_CONSTRAINT"})
		}
		fmt.Fprint(out, toJSON(object{"accounts": accounts}))
	}))
	t.Cleanup(chatGPT.Close)
	w.write(".codex/config.toml", fmt.Sprintf(`model_provider = "login"
chatgpt_base_url = "%s/backend-api"
[model_providers.login]
name = "login"
base_url = "%s/v1"
requires_openai_auth = true
`, chatGPT.URL, server.URL))
	return w, server
}

// logInToChatGPT stores a made-up login with new tokens, and returns the access token.
func logInToChatGPT(w *world, user, workspace string) string {
	encode := func(value object) string { return base64.RawURLEncoding.EncodeToString([]byte(toJSON(value))) }
	token := encode(object{"alg": "none"}) + "." + encode(object{
		"email": user + "@example.com", "exp": time.Now().Add(24 * time.Hour).Unix(), "jti": time.Now().String(),
		"https://api.openai.com/auth": object{"chatgpt_plan_type": "plus", "chatgpt_user_id": user, "chatgpt_account_id": workspace},
	}) + ".c2ln"
	w.write(".codex/auth.json", toJSON(object{
		"auth_mode": "chatgpt", "last_refresh": time.Now(),
		"tokens": object{"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": workspace},
	}))
	return token
}

// logInWithKey has Codex store a made-up API key, and returns it.
func logInWithKey(w *world, ending string) string {
	key := "made-up-key-for-codex-" + ending
	login := w.command("codex", "login", "--with-api-key")
	login.Stdin = strings.NewReader(key)
	w.start(login).wait().expect(0)
	return key
}

// assertNewAccount sends a message, which must reach the model under the given
// key and with none of the conversation so far.
func assertNewAccount(w *world, server *modeltest.Server, key string) {
	w.t.Helper()
	got := w.ask("private-question")
	if reason := got.lastAttempt().Context.Reason; reason != "auth-epoch" || server.Last().Key != key {
		w.t.Errorf("want auth-epoch and the key %q, got %q and %q", key, reason, server.Last().Key)
	}
	assertSeen(w.t, server.Last(), 1, "private-question")
}

// assertSameAccount sends a second message, which must reach the model with the first.
func assertSameAccount(w *world, server *modeltest.Server) {
	w.t.Helper()
	if got := w.ask("private-question"); got.lastAttempt().Context.How != "resumed" {
		w.t.Errorf("not resumed: %s", got.outcome)
	}
	assertSeen(w.t, server.Last(), 2, "private-question")
}

func TestCodexNoticesAnotherLogin(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"one-shot", "gateway"} {
		t.Run(mode, func(t *testing.T) {
			w, server := newCodexLoginWorld(t)
			logInToChatGPT(w, "ann", "home")
			awaitSpare := func() {}
			if mode == "gateway" {
				gateway := w.startGateway()
				awaitSpare = func() {
					gateway.await("a live process and a spare", func() bool { return len(gateway.livePIDs("idle")) > 0 && len(gateway.livePIDs("spare")) > 0 })
				}
			}
			w.ask("private-question")
			logInToChatGPT(w, "ann", "home")
			assertSameAccount(w, server)

			awaitSpare()
			assertNewAccount(w, server, logInToChatGPT(w, "ann", "work"))
			assertNewAccount(w, server, logInToChatGPT(w, "bob", "work"))
			assertNewAccount(w, server, logInWithKey(w, "first"))
			logInWithKey(w, "first")
			assertSameAccount(w, server)
			assertNewAccount(w, server, logInWithKey(w, "other"))
		})
	}
}

func TestCodexNoticesAnotherKeyInTheEnvironment(t *testing.T) {
	t.Parallel()
	for variable, newWorld := range map[string]func(*testing.T) (*world, *modeltest.Server){
		"CODEX_API_KEY": newCodexLoginWorld, "LOOPBACK_KEY": newCodexWorld,
	} {
		t.Run(variable, func(t *testing.T) {
			w, server := newWorld(t)
			w.env[variable] = "first-key"
			w.ask("private-question")
			// This login is not in use.
			logInWithKey(w, "stored")
			assertSameAccount(w, server)
			w.env[variable] = "other-key"
			assertNewAccount(w, server, "other-key")
		})
	}
}

func TestCodexIsAskedForItsAccountOnce(t *testing.T) {
	w, _ := newCodexLoginWorld(t)
	logInToChatGPT(w, "ann", "home")
	starts := filepath.Join(w.home, "starts")
	w.set("agents.defaults.cliBackends.codex-cli.command", w.write("bin/counted", "#!/bin/sh\necho >>"+starts+"\nexec codex \"$@\"\n"))
	w.ask("first")
	w.must(os.Remove(starts))
	w.ask("second")
	if lines, _ := os.ReadFile(starts); len(lines) != 1 {
		t.Errorf("Codex was started %d times for one turn", len(lines))
	}
}

// useKeyring starts a keyring of the world's own, and has Codex keep its login there.
func useKeyring(w *world) {
	socket := filepath.Join(w.root, "bus")
	w.env["DBUS_SESSION_BUS_ADDRESS"] = "unix:path=" + socket
	// It lists no services, so that the bus starts none by itself.
	config := w.write("bus.conf", `<busconfig><listen>unix:path=`+socket+`</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`)
	bus := w.start(w.command("/usr/bin/dbus-daemon", "--config-file", config, "--nofork", "--print-address"))
	bus.await("the bus", func() bool { return bus.stdout.String() != "" })
	unlock := w.command("/usr/bin/gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
	unlock.Stdin = strings.NewReader("made-up password")
	keyring := w.start(unlock)
	extendCodexConfig(w, "cli_auth_credentials_store = 'keyring'", "")
	keyring.await("the keyring", func() bool {
		return strings.Contains(w.start(w.command("codex", "login", "status")).wait().stderr, "Not logged in")
	})
}

func TestCodexLoginInTheKeyring(t *testing.T) {
	w, server := newCodexLoginWorld(t)
	useKeyring(w)
	logInWithKey(w, "first")
	if _, err := os.Stat(filepath.Join(w.home, ".codex/auth.json")); err == nil {
		t.Fatal("the login is in a file")
	}
	w.write(".codex/rules/default.rules", `prefix_rule(pattern=["touch"], decision="allow")`)
	w.set("tools.exec", object{"security": "full", "ask": "off"})
	w.ask("private-question")
	assertSameAccount(w, server)
	assertNewAccount(w, server, logInWithKey(w, "other"))

	// The rule would let a command past this policy.
	w.set("tools.exec", object{"security": "allowlist", "ask": "off"})
	calls := server.Count()
	w.pinch("agent", "--message", "hello").expect(1, "keyring", "cli_auth_credentials_store")
	if server.Count() != calls {
		t.Error("the model was called")
	}
}
