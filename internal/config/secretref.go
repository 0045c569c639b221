package config

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.com/pinch/internal/json5"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

// maxSecretBytes is the default bound on a secrets file or a resolver's output.
const maxSecretBytes = 1 << 20

// secret reads a string or a reference. One that is already known to be
// unreadable makes its owner unusable.
func (l *loader) secret(owner *part, f secretFile) Secret {
	if f.value == nil {
		return Secret{}
	}
	if f.value.Kind == json5.String {
		name, short := strings.CutPrefix(f.value.String, "$")
		if !short || !isVariableName(name) {
			l.noteSecretVariables(f.value, true)
			if literal := strings.TrimSpace(f.literal); literal != "" {
				return Literal(literal)
			}
			return Secret{}
		}
		f.Source, f.ID = "env", name
	}
	if (f.Source == "" || f.ID == "") && owner.unusable == nil {
		l.fail(f.errorf("a secret reference needs a source and an id"))
	}
	read, err := l.secretReader(f)
	if err != nil {
		owner.disable(err)
		return Secret{func(context.Context) (string, error) { return "", err }}
	}
	return cached(func(ctx context.Context) (string, error) {
		value, err := read(ctx)
		value = strings.TrimSpace(value)
		if err == nil && value == "" {
			err = fmt.Errorf("the %s provider has no text under %q", f.Source, f.ID)
		}
		if err != nil {
			return "", cmp.Or(ctx.Err(), error(f.errorf("%v", err)))
		}
		return value, nil
	})
}

// cached reads a secret once. A failure is not kept, since a vault may be
// unlocked later.
func cached(read func(context.Context) (string, error)) Secret {
	known := make(chan string, 1)
	known <- ""
	return Secret{func(ctx context.Context) (value string, err error) {
		select {
		case value = <-known:
		case <-ctx.Done():
			return "", ctx.Err()
		}
		defer func() { known <- value }()
		if value != "" {
			return value, nil
		}
		return read(ctx)
	}}
}

func (l *loader) secretReader(ref secretFile) (func(context.Context) (string, error), error) {
	defaultName := cmp.Or(l.secrets.Defaults[ref.Source], "default")
	name := cmp.Or(ref.Provider, defaultName)
	provider := l.secrets.Providers[name]
	switch {
	case ref.Source == "store":
		return nil, ref.errorf("pinch cannot read OpenClaw's secret store; use an env, file or exec reference")
	case provider.Source == ref.Source:
	case ref.Source == "env" && name == defaultName:
		provider = secretProvider{}
	default:
		return nil, ref.errorf("secrets.providers has no %s provider named %s; add it", ref.Source, name)
	}
	if provider.unusable != nil {
		return nil, provider.unusable
	}
	switch ref.Source {
	case "file":
		provider.Path = l.absolute(provider.find("path"), provider.Path)
		if provider.Path == "" {
			return nil, provider.errorf("needs a path")
		}
		if !slices.Contains(l.Files, provider.Path) {
			l.Files = append(l.Files, provider.Path)
		}
		return func(context.Context) (string, error) { return provider.readFile(ref.ID) }, nil
	case "exec":
		return l.execReader(provider, name, ref.ID)
	}
	l.SecretVariables = append(l.SecretVariables, ref.ID)
	switch {
	case provider.Allowlist != nil && !slices.Contains(provider.Allowlist, ref.ID):
		return nil, ref.errorf("%s is not in %s.allowlist; add it", ref.ID, provider.path)
	case l.Env[ref.ID] == "":
		return nil, l.unsetError(ref.origin, ref.ID)
	}
	return Literal(l.Env[ref.ID]).resolve, nil
}

// checkMode refuses a file that has any of some permission bits.
func (p secretProvider) checkMode(path string, forbidden os.FileMode, chmod string) error {
	info, err := os.Stat(path)
	if err == nil && info.Mode()&forbidden != 0 && !p.AllowInsecurePath {
		return fmt.Errorf("%s is open to other users; run chmod %s on it, or set %s.allowInsecurePath", path, chmod, p.path)
	}
	return err
}

func (p secretProvider) readFile(id string) (string, error) {
	if err := p.checkMode(p.Path, 0o066, "600"); err != nil {
		return "", err
	}
	text, err := textfile.Read(p.Path, int64(cmp.Or(p.MaxBytes, maxSecretBytes)))
	if err != nil || p.Mode == "singleValue" {
		return text, err
	}
	root, err := json5.Parse(p.Path, text)
	if err != nil {
		return "", fmt.Errorf(`%s is not JSON; if it holds only the secret, set %s.mode to "singleValue"`, p.Path, p.path)
	}
	pointer, ok := strings.CutPrefix(id, "/")
	if !ok {
		return "", fmt.Errorf("the id must be a JSON pointer, such as /%s", id)
	}
	for key := range strings.SplitSeq(pointer, "/") {
		root = root.Child(strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~"))
	}
	return valueOr(root, json5.Value{}).String, nil
}

func (l *loader) execReader(p secretProvider, name, id string) (func(context.Context) (string, error), error) {
	p.Command = l.expandHome(p.find("command"), p.Command)
	if !filepath.IsAbs(p.Command) {
		return nil, p.find("command").errorf("must be the absolute path of a program")
	}
	trusted := func(dir string) bool { return isInside(l.absolute(p.find("trustedDirs"), dir), p.Command) }
	if len(p.TrustedDirs) > 0 && !slices.ContainsFunc(p.TrustedDirs, trusted) {
		return nil, p.find("command").errorf("is outside trustedDirs")
	}
	env := plugin.Env{}
	for _, variable := range p.PassEnv {
		if value, ok := l.Env[variable]; ok {
			env[variable] = value
		}
		if namesSecret(variable) {
			l.SecretVariables = append(l.SecretVariables, variable)
		}
	}
	l.noteSecretsInEnv(p.origin)
	maps.Copy(env, p.Env)
	return func(ctx context.Context) (string, error) {
		output, err := p.run(ctx, env, map[string]any{"protocolVersion": 1, "provider": name, "ids": []string{id}})
		if err != nil {
			return "", err
		}
		text, err := textfile.ReadFrom(bytes.NewReader(output), "the output of "+p.Command, int64(len(output)))
		if err != nil {
			return "", err
		}
		var response struct {
			Values map[string]string `json:"values"`
		}
		switch err := plugin.DecodeJSON([]byte(text), &response); {
		case err == nil && response.Values != nil:
			return response.Values[id], nil
		case !valueOr(p.JSONOnly, true):
			return text, nil
		}
		return "", fmt.Errorf("%s printed no JSON values; if it prints only the secret, set %s.jsonOnly to false", p.Command, p.path)
	}, nil
}

// run asks a resolver. What it prints is never shown, since it may be a secret.
func (p secretProvider) run(ctx context.Context, env plugin.Env, request any) ([]byte, error) {
	if err := p.checkMode(p.Command, 0o022, "go-w"); err != nil {
		return nil, err
	}
	var input bytes.Buffer
	if err := plugin.WriteJSONLine(&input, request); err != nil {
		return nil, err
	}
	timeout := duration(cmp.Or(p.TimeoutMs, 5000), time.Millisecond)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	output := &boundedOutput{room: cmp.Or(p.MaxOutputBytes, maxSecretBytes), full: cancel}
	cmd := exec.CommandContext(ctx, p.Command, p.Args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout = filepath.Dir(p.Command), env.List(), &input, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A resolver may leave its agent running, with the pipe still open.
	cmd.WaitDelay = time.Second
	switch err := cmd.Run(); {
	case output.room < 0:
		return nil, fmt.Errorf("%s printed more than %s.maxOutputBytes allows", p.Command, p.path)
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return output.data, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s did not answer in %v; raise %s.timeoutMs", p.Command, timeout, p.path)
	default:
		return nil, fmt.Errorf("%s failed (%w); run it yourself to see why", p.Command, err)
	}
}

// boundedOutput collects bytes, and calls full once they no longer fit.
type boundedOutput struct {
	data []byte
	room int
	full func()
}

func (b *boundedOutput) Write(data []byte) (int, error) {
	b.room -= len(data)
	if b.room < 0 {
		b.full()
		return 0, textfile.ErrTooLarge
	}
	b.data = append(b.data, data...)
	return len(data), nil
}
