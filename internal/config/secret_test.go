package config_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"example.com/pinch/internal/config"
)

func secretOf(t *testing.T, dir, provider, source, id string) config.Secret {
	return parse(t, dir, fmt.Sprintf(`{
		secrets: { providers: { v: { source: %q, %s } }, defaults: { %[1]s: "v" } },
		models: { providers: { p: { apiKey: { source: %[1]q, id: %[3]q } } } },
	}`, source, provider, id)).Providers["p"].APIKey
}

func TestSecretReferences(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/keys.json", `{"a/b": {"~": "sk-secret"}}`, 0o600)
	write(t, dir+"/key", "sk-secret\r\n", 0o600)
	write(t, dir+"/open", "sk-secret", 0o644)
	shell := func(script string) string { return fmt.Sprintf(`command: "/bin/sh", args: ["-c", %q], `, script) }
	for _, c := range []struct{ source, provider, id, want, problem string }{
		{"env", ``, "FROM_PROCESS", "process", ""},
		{"env", `allowlist: []`, "FROM_PROCESS", "", "not in secrets.providers.v.allowlist"},
		{"file", `path: "keys.json"`, "/a~1b/~0", "sk-secret", ""},
		{"file", `path: "keys.json"`, "/none", "", `no text under "/none"`},
		{"file", `path: "key", mode: "singleValue"`, "value", "sk-secret", ""},
		{"file", `path: "key"`, "/a", "", "is not JSON"},
		{"file", `path: "open", mode: "singleValue"`, "value", "", "chmod 600"},
		{"file", `path: "open", mode: "singleValue", allowInsecurePath: true`, "value", "sk-secret", ""},
		{"file", `path: "${UNSET}"`, "/a", "", "UNSET is not set"},
		{"exec", shell(`echo '{"protocolVersion":1,"values":{"k":"sk-secret"}}'`), "k", "sk-secret", ""},
		{"exec", shell(`read -r r; echo "$r"`) + `jsonOnly: false`, "k", `{"ids":["k"],"protocolVersion":1,"provider":"v"}`, ""},
		{"exec", shell(`echo $FROM_PROCESS,$PINCH_HOME,$X`) + `jsonOnly: false, passEnv: ["FROM_PROCESS"], env: {X: "x"}`, "k", "process,,x", ""},
		{"exec", shell(`printf 'sk-s\351cret'`) + `jsonOnly: false`, "k", "", "not UTF-8"},
		{"exec", shell(`echo sk-secret`), "k", "", "jsonOnly"},
		{"exec", shell(`echo '{"values":{},"errors":{"k":{"message":"sk-secret"}}}'`), "k", "", "no text under"},
		{"exec", shell(`echo sk-secret >&2; exit 3`), "k", "", "exit status 3"},
		{"exec", shell(`while :; do echo sk-secret; done`) + `maxOutputBytes: 100`, "k", "", "maxOutputBytes"},
		{"exec", shell(`while :; do :; done`) + `timeoutMs: 20`, "k", "", "timeoutMs"},
		{"exec", shell(`:`) + `trustedDirs: ["/opt"]`, "k", "", "outside trustedDirs"},
		{"exec", `command: "sh"`, "k", "", "absolute path"},
	} {
		secret := secretOf(t, dir, c.provider, c.source, c.id)
		got, err := secret.Value(t.Context())
		if c.problem != "" {
			wantError(t, err, c.problem)
		} else if err != nil || got != c.want {
			t.Errorf("%s {%s} gave %q, %v; want %q", c.source, c.provider, got, err, c.want)
		}
		if printed := fmt.Sprintf("%v %+[1]v %#[1]v", secret); strings.Contains(printed, "sk-secret") {
			t.Errorf("a secret prints as %s", printed)
		}
	}
}

func TestResolverRunsWhenNeededAndOnceItSucceeds(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/vault", "#!/bin/sh\nprintf x >>runs; test -e unlocked && echo key", 0o700)
	secret := secretOf(t, dir, fmt.Sprintf("command: %q, jsonOnly: false", dir+"/vault"), "exec", "k")
	if _, err := secret.Value(t.Context()); err == nil {
		t.Error("a locked vault gave a value")
	}
	write(t, dir+"/unlocked", "", 0o600)
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			if value, err := secret.Value(t.Context()); value != "key" {
				t.Errorf("got %q, %v", value, err)
			}
		})
	}
	readers.Wait()
	if runs, _ := os.ReadFile(dir + "/runs"); string(runs) != "xx" {
		t.Errorf("the resolver ran %d times, want 2", len(runs))
	}
}

func TestGetHidesSecrets(t *testing.T) {
	cfg := parse(t, t.TempDir(), `{
		env: { ANY: "sk-secret", vars: { PIN: 987654 } },
		channels: { a: { botToken: "sk-secret", apiKeys: ["sk-secret"], credentials: { user: "sk-secret" }, accessTokens: ["sk-secret"] } },
		models: { providers: {
			p: { baseUrl: "https://me:sk-secret@shown1/v1?k=sk-secret", apiKey: "sk-secret", headers: { X: "sk-secret" }, maxTokens: 4242 },
			q: { apiKey: { source: "env", id: "SHOWN2" }, headers: { Authorization: "Bearer ${SHOWN3}" } },
			keyhole: { api: "shown4" },
		} },
		mcp: { servers: { s: { command: "shown5", args: ["--api-key", "sk-secret", "--token=sk-secret", "Authorization: sk-secret", "shown6"] } } },
		agents: { defaults: { cliBackends: { a: { systemPromptFileConfigKey: "shown7" } } } },
		gateway: { auth: { token: "sk-secret" } },
	}`)
	whole, _ := cfg.Get()
	for _, want := range []string{"shown1", "SHOWN2", "SHOWN3", "shown4", "shown5", "shown6", "shown7", "4242"} {
		if !strings.Contains(fmt.Sprint(whole), want) {
			t.Errorf("%s is hidden in %v", want, whole)
		}
	}
	for _, path := range []string{"", "env ANY", "gateway auth token", "mcp servers s args 1", "models providers p headers X"} {
		value, ok := cfg.Get(strings.Fields(path)...)
		if text := fmt.Sprint(value); !ok || strings.Contains(text, "sk-secret") || strings.Contains(text, "987654") {
			t.Errorf("Get(%s) = %s, %t", path, text, ok)
		}
	}
}
