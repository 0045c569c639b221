package openai

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

const codexHomeVariable = "CODEX_HOME"

// ownCodexHome returns the folder of the user's Codex, for a process run in dir.
func ownCodexHome(env plugin.Env, dir string) string {
	home := env[codexHomeVariable]
	if home == "" {
		user, _ := os.UserHomeDir()
		home = filepath.Join(cmp.Or(env["HOME"], user), ".codex")
	}
	if !filepath.IsAbs(home) {
		return filepath.Join(dir, home)
	}
	return filepath.Clean(home)
}

// codexHomes are the folders that Codex can run in. The two in pinch's state
// folder are made of links, through which Codex reads and renews its login.
type codexHomes struct {
	// own is the user's.
	own string
	// linked has all of the user's files but exec rules and AGENTS.md.
	linked string
	// plain also has its own config.toml, with only the login and the model provider.
	plain string
}

func findCodexHomes(env plugin.Env, dir, stateDir string) codexHomes {
	own := ownCodexHome(env, dir)
	sum := sha256.Sum256([]byte(own))
	suffix := hex.EncodeToString(sum[:6])
	return codexHomes{own: own, linked: filepath.Join(stateDir, "home-"+suffix), plain: filepath.Join(stateDir, "plain-"+suffix)}
}

func inLinkedCodexHome(launch *plugin.Launch) bool {
	return filepath.Dir(launch.Env[codexHomeVariable]) == filepath.Clean(launch.StateDir)
}

// chooseCodexHome keeps out of a launch what the app server has no switch for:
// exec rules, which let commands run unasked, and in a plain call the user's
// AGENTS.md and settings.
func chooseCodexHome(launch *plugin.Launch) error {
	homes := findCodexHomes(launch.Env, launch.Dir, launch.StateDir)
	files, err := listCodexHome(homes.own)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading Codex's home: %w", err)
	}
	// Codex files a keyring login under the path of its home, so no other home has it.
	tiedToHome := !files.hasLogin && mayUseKeyring(codexSettingsText(homes.own, launch.Args), launch.Env)
	// Where everything is allowed, rules can only forbid, which is better than no login.
	rulesAreHarmless := !launch.Policy.NativeTools() || tiedToHome && launch.Policy.Unrestricted()

	switch {
	case launch.Plain && (!tiedToHome || files.hasInstructions):
		launch.Env[codexHomeVariable] = homes.plain
		if err := linkFiles(homes.own, homes.plain, files.shared); err != nil {
			return err
		}
		return writePlainConfig(homes, launch.Env)
	case files.hasRules && !rulesAreHarmless:
		launch.Env[codexHomeVariable] = homes.linked
		return linkFiles(homes.own, homes.linked, append(files.shared, codexConfigFile))
	}
	return nil
}

// codexHomeFiles describes the contents of the user's home.
type codexHomeFiles struct {
	hasLogin, hasRules, hasInstructions bool
	// shared names the entries that every other home links to.
	shared []string
}

func listCodexHome(home string) (codexHomeFiles, error) {
	// These are linked even while they do not exist: a later login must be seen,
	// and the lock keeps two processes from refreshing it at once.
	files := codexHomeFiles{shared: []string{codexLoginFile, "auth.lock"}}
	entries, err := os.ReadDir(home)
	for _, entry := range entries {
		switch name := entry.Name(); strings.ToLower(name) {
		case codexLoginFile:
			files.hasLogin = true
		case "rules":
			files.hasRules = true
		case "agents.md", "agents.override.md":
			files.hasInstructions = true
		case codexConfigFile:
		default:
			if !isCodexState(name) {
				files.shared = append(files.shared, name)
			}
		}
	}
	return files, err
}

// isCodexState reports whether an entry of a home is Codex's own working data,
// which refers to the home by path and so cannot be shared with another.
func isCodexState(name string) bool {
	return strings.Contains(name, ".sqlite") || strings.HasSuffix(name, ".jsonl") || slices.Contains([]string{
		"sessions", "archived_sessions", "thread-writer-locks", "shell_snapshots", "skills", "log", "tmp", ".tmp",
	}, name)
}

func linkFiles(from, into string, names []string) error {
	if err := os.MkdirAll(into, 0o700); err != nil {
		return err
	}
	for _, name := range names {
		err := os.Symlink(filepath.Join(from, name), filepath.Join(into, name))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
