package clirun

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/pinch/plugin"
)

const (
	promptPlaceholder  = "{prompt}"
	sessionPlaceholder = "{sessionId}"
	pathPlaceholder    = "{path}"
	// maxArgBytes is Linux's limit for one argument, less its terminator.
	maxArgBytes = 128<<10 - 1
)

// An invocation is a prepared launch as the operating system will see it.
type invocation struct {
	args []string
	// stdin is the prompt, for a CLI that runs once and reads it there.
	stdin string
	// workspaceFiles lists what was written outside the scratch folder.
	workspaceFiles []string
}

// prepare gives the plugin's hooks their say.
func (b *Backend) prepare(launch *plugin.Launch) error {
	launch.Config = b.Config.Merge(plugin.CLIConfig{})
	launch.Args = slices.Clone(b.Config.Args)
	if usesResumeArgs(launch) {
		launch.Args = fillSession(b.Config.ResumeArgs, launch.SessionID)
	}
	if b.MapThinking != nil && launch.Thinking != "" {
		b.MapThinking(launch)
	}
	if b.Prepare != nil {
		if err := b.Prepare(launch); err != nil {
			return err
		}
	}
	if overlay := b.formats.mcpModes[launch.Config.BundleMCPMode]; overlay != nil && launch.MCP != nil {
		return overlay(launch)
	}
	return nil
}

func usesResumeArgs(launch *plugin.Launch) bool {
	return launch.Resume && len(launch.Config.ResumeArgs) > 0
}

func fillSession(args []string, id string) []string {
	filled := make([]string, len(args))
	for i, arg := range args {
		filled[i] = strings.ReplaceAll(arg, sessionPlaceholder, id)
	}
	return filled
}

// newInvocation builds the argv: base, model, system prompt, session, prompt, images.
func (b *Backend) newInvocation(launch *plugin.Launch, prompt plugin.Prompt) (in invocation, err error) {
	c := launch.Config
	// Found before anything else is added, so that no value is taken for it.
	promptAt := slices.Index(launch.Args, promptPlaceholder)
	in.args = slices.Clone(launch.Args)
	if c.ModelArg != "" && launch.Model != "" {
		in.args = append(in.args, c.ModelArg, launch.Model)
	}
	system, err := b.systemPromptArgs(launch)
	if err != nil {
		return in, err
	}
	in.args = slices.Concat(in.args, system, sessionArgs(launch))
	if IsLive(c) {
		return in, nil
	}

	text := prompt.Text
	paths, err := in.writeImages(launch, prompt.Images)
	if err != nil {
		return in, err
	}
	if b.Escape != nil {
		text = b.Escape(text, false)
	}
	text, imageArgs := attachImages(c, text, paths)
	switch {
	case c.Input == "stdin" || c.MaxPromptArgChars > 0 && utf8.RuneCountInString(text) > c.MaxPromptArgChars:
		in.stdin = text
		if promptAt >= 0 {
			in.args[promptAt] = ""
		}
	case !fitsAnArgument(text):
		return in, &plugin.Failure{
			Reason:  plugin.Format,
			Message: fmt.Sprintf("a prompt of %d bytes, or one with a NUL byte, cannot be an argument", len(text)),
			Hint:    fmt.Sprintf(`set %s, so that long prompts go to stdin, or input: "stdin"`, b.Key("maxPromptArgChars")),
		}
	case promptAt >= 0:
		in.args[promptAt] = notAFlag(text)
	default:
		in.args = append(in.args, notAFlag(text))
	}
	in.args = append(in.args, imageArgs...)
	return in, nil
}

func fitsAnArgument(text string) bool {
	return len(text) < maxArgBytes && !strings.ContainsRune(text, 0)
}

// notAFlag uses a space because "--" is not understood by every CLI, and would
// also end the flags that follow.
func notAFlag(text string) string {
	if strings.HasPrefix(text, "-") {
		return " " + text
	}
	return text
}

// hasSystemPromptKey reports whether a config has a way to pass the system prompt.
func hasSystemPromptKey(c plugin.CLIConfig) bool {
	return c.SystemPromptWhen != "never" && c.SystemPromptFileArg+c.SystemPromptFileEnv+c.SystemPromptFileConfigKey+c.SystemPromptArg != ""
}

func (b *Backend) systemPromptArgs(launch *plugin.Launch) ([]string, error) {
	c, text := launch.Config, launch.SystemPrompt
	if text == "" || !hasSystemPromptKey(c) || c.SystemPromptWhen == "first" && launch.Resume {
		return nil, nil
	}
	if c.SystemPromptFileArg == "" && c.SystemPromptFileEnv == "" && c.SystemPromptFileConfigKey == "" {
		if !fitsAnArgument(text) {
			return nil, &plugin.Failure{
				Reason:  plugin.Format,
				Message: fmt.Sprintf("a system prompt of %d bytes, or one with a NUL byte, cannot be an argument", len(text)),
				Hint:    "set " + b.Key("systemPromptFileArg") + " in place of systemPromptArg",
			}
		}
		return []string{c.SystemPromptArg, notAFlag(text)}, nil
	}
	path, err := launch.WriteFile("system-prompt.md", []byte(text))
	if err != nil {
		return nil, err
	}
	if c.SystemPromptFileArg != "" {
		return []string{c.SystemPromptFileArg, path}, nil
	}
	if c.SystemPromptFileEnv != "" {
		launch.Env[c.SystemPromptFileEnv] = path
		return nil, nil
	}
	// A JSON string is a TOML string too.
	quoted, err := plugin.EncodeJSON(path)
	return []string{c.SystemPromptFileConfigArg, c.SystemPromptFileConfigKey + "=" + string(quoted)}, err
}

func sessionArgs(launch *plugin.Launch) []string {
	c := launch.Config
	switch {
	case launch.SessionID == "" || usesResumeArgs(launch):
		return nil
	case len(c.SessionArgs) > 0:
		return fillSession(c.SessionArgs, launch.SessionID)
	case c.SessionArg != "":
		return []string{c.SessionArg, launch.SessionID}
	}
	return nil
}

// TakesNewID reports whether pinch chooses the id of a config's new session.
func TakesNewID(c plugin.CLIConfig) bool {
	return c.SessionMode == "always" && (c.SessionArg != "" || len(c.SessionArgs) > 0)
}

// CanResume reports whether a config has any way to pass a session's id.
func CanResume(c plugin.CLIConfig) bool {
	return c.SessionMode != "none" && (IsLive(c) || len(c.ResumeArgs) > 0 || c.SessionArg != "" || len(c.SessionArgs) > 0)
}

func (in *invocation) writeImages(launch *plugin.Launch, images []plugin.Image) ([]string, error) {
	dir := launch.TempDir
	if len(images) > 0 && launch.Config.ImagePathScope == "workspace" {
		dir = filepath.Join(launch.Dir, ".pinch-images-"+rand.Text()[:10])
		if err := os.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
		in.workspaceFiles = append(in.workspaceFiles, dir)
	}
	paths := make([]string, len(images))
	for i, image := range images {
		// The engine lets only the known image types through.
		paths[i] = filepath.Join(dir, fmt.Sprintf("image-%d.%s", i+1, filepath.Base(image.MediaType)))
		if err := os.WriteFile(paths[i], image.Data, 0o600); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

func attachImages(c plugin.CLIConfig, text string, paths []string) (prompt string, args []string) {
	switch {
	case len(paths) == 0:
		return text, nil
	case c.ImageArg == "" || c.ImageArg == "@":
		return text + "\n\n" + c.ImageArg + strings.Join(paths, "\n"+c.ImageArg), nil
	case c.ImageMode == "list":
		paths = []string{strings.Join(paths, ",")}
	}
	for _, path := range paths {
		if strings.Contains(c.ImageArg, pathPlaceholder) {
			args = append(args, strings.ReplaceAll(c.ImageArg, pathPlaceholder, path))
		} else {
			args = append(args, c.ImageArg, path)
		}
	}
	return text, args
}

func (in *invocation) removeWorkspaceFiles() {
	for _, path := range in.workspaceFiles {
		_ = os.RemoveAll(path)
	}
}
