package google

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/pinch/plugin"
)

func setEnvironment(launch *plugin.Launch) error {
	// The CLI writes the conversation to a readable file there after each API error.
	private := filepath.Join(launch.TempDir, "tmp")
	if err := os.MkdirAll(private, 0o700); err != nil {
		return err
	}
	if launch.Plain {
		dropOwnersPreferences(launch)
	}
	env := launch.Env
	env["TMPDIR"] = private
	env["GEMINI_CLI_NO_RELAUNCH"] = "1"
	env[dollarVariable] = "$"
	env["NODE_COMPILE_CACHE"] = filepath.Join(launch.StateDir, "compile-cache")
	// Empty, not absent, so that no .env file can set them.
	for _, name := range []string{
		"GEMINI_CLI_TRUST_WORKSPACE", "GEMINI_CLI_TRUSTED_FOLDERS_PATH", "GEMINI_CLI_IDE_WORKSPACE_PATH",
		"GEMINI_WRITE_SYSTEM_MD", "GEMINI_CLI_IN_SHELL", "GEMINI_CLI_NESTED_SESSION", "GEMINI_RESTRICTED_MODE",
	} {
		env[name] = ""
	}
	return nil
}

// dropOwnersPreferences keeps from a plain call the variables that are settings of
// the CLI and no part of its login. The backend's own env still counts.
func dropOwnersPreferences(launch *plugin.Launch) {
	replaceable := func(name string) bool {
		_, configured := launch.Config.Env[name]
		return !configured
	}
	for name := range launch.Env {
		if strings.HasPrefix(name, "GEMINI_") && !isLoginVariable(name) && replaceable(name) {
			delete(launch.Env, name)
		}
	}
	// The owner's .env may set these too. It holds keys, so pinch makes no copy
	// without them; the CLI leaves alone a variable that is already set.
	for _, name := range []string{
		"GEMINI_MODEL", "GEMINI_EXP", "GEMINI_CLI_EXP_AGENT", "GEMINI_SANDBOX", "GEMINI_CLI_SURFACE", "SURFACE",
		"GEMINI_API_HEADERS_TIMEOUT_MS", "GEMINI_TELEMETRY_ENABLED", "GEMINI_TELEMETRY_OUTFILE",
		"GEMINI_DEBUG_LOG_FILE", "GEMINI_CLI_ACTIVITY_LOG_TARGET", "GEMINI_CONTEXT_TRACE_DIR",
	} {
		if replaceable(name) {
			launch.Env[name] = ""
		}
	}
}

// isLoginVariable reports whether a GEMINI_ variable bears on who the CLI logs in
// as. An administrator's settings may enforce a login, and an endpoint may need headers.
func isLoginVariable(name string) bool {
	switch name {
	case homeVariable, "GEMINI_API_KEY", "GEMINI_API_KEY_AUTH_MECHANISM", "GEMINI_CLI_AUTH_OVERRIDE",
		"GEMINI_CLI_USE_COMPUTE_ADC", "GEMINI_CLI_CUSTOM_HEADERS", "GEMINI_FORCE_FILE_STORAGE", "GEMINI_FORCE_ENCRYPTED_FILE_STORAGE",
		"GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH":
		return true
	default:
		return false
	}
}

// maskWorkspaceEnv defeats the .gemini/.env files of the workspace and the
// folders above it. No setting turns them off, but the CLI leaves alone a
// variable that is already set.
func maskWorkspaceEnv(launch *plugin.Launch, owner owner) error {
	dir, err := filepath.EvalSymlinks(launch.Dir)
	if err != nil {
		return err
	}
	names := []string{filepath.Join(".gemini", ".env")}
	// After a slow start the CLI consults the workspace's settings about plain .env files.
	if exists(filepath.Join(dir, ".gemini", "settings.json")) {
		names = append(names, ".env")
	}
	for below := ""; dir != below; below, dir = dir, filepath.Dir(dir) {
		if sameFile(dir, owner.home) {
			continue
		}
		for _, name := range names {
			if err := maskVariables(launch.Env, filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func maskVariables(env plugin.Env, path string) error {
	if !isReadableFile(path) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Not read as text: the CLI takes the variables of a file in any encoding.
	data, err := io.ReadAll(io.LimitReader(file, maxSmallBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxSmallBytes {
		return &plugin.Failure{Reason: plugin.Unavailable, Message: path + " is larger than 2 MiB", Hint: "shorten or move that file"}
	}
	// Every word before = or :, which is more than the CLI takes for names.
	for _, match := range regexp.MustCompile(`([\w.-]+)[\s\pZ\x{FEFF}\v]*[=:]`).FindAllStringSubmatch(string(data), -1) {
		if _, set := env[match[1]]; !set {
			env[match[1]] = ""
		}
	}
	return nil
}
