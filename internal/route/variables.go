package route

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"example.com/pinch/plugin"
)

// Reads reports whether a variable may choose who a turn calls, or as whom. It
// goes by what the config names and by what each backend declares.
func (t *Table) Reads(variable string) bool {
	// Any program finds its settings and its way to the network by these.
	universal := []string{"HOME", "XDG_CONFIG_HOME", "*_PROXY", "*_proxy", "SSL_CERT_*", "NODE_EXTRA_CA_CERTS"}
	if slices.Contains(t.Config.TurnVariables(), variable) || matchesAny(universal, variable) {
		return true
	}
	return slices.ContainsFunc(t.Backends(), func(b *Backend) bool { return t.backendReads(b, variable) })
}

func (t *Table) backendReads(b *Backend, variable string) bool {
	if b.Kind == API {
		return slices.Contains(b.KeyVariables, variable)
	}
	config := b.CLI.Config
	_, overridden := config.Env[variable]
	switch {
	case overridden || slices.Contains(config.ClearEnv, variable) || slices.Contains(b.hidden, variable):
		return false
	case config.Variables == nil:
		// A CLI that declares nothing may read anything. PATH is compared by what it finds.
		return !matchesAny(terminalVariables(), variable) && variable != "PATH"
	case matchesAny(config.Variables, variable):
		return true
	}
	chooser, chooses := b.CLI.Login.(plugin.KeyChooser)
	return chooses && chooser.ChoosesKey(t.CLIEnv(b, ""), variable) || mentions(config.Args, variable)
}

// mentions reports whether an argument names a variable, as one does that says where a key is.
func mentions(args []string, variable string) bool {
	isNotInName := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return slices.Contains(strings.FieldsFunc(strings.Join(args, " "), isNotInName), variable)
}

func matchesAny(patterns []string, variable string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, variable)
		return matches
	})
}

// terminalVariables differ from one terminal to the next, and mean nothing to a
// program that has none.
func terminalVariables() []string {
	return []string{
		"_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "TERM", "TERM_*", "COLORTERM", "WINDOWID",
		"TMUX", "TMUX_PANE", "STY", "SSH_TTY", "SSH_CLIENT", "SSH_CONNECTION", "GPG_TTY", "STARSHIP_SESSION_KEY",
	}
}

// IsGatewayToken reports whether a variable holds the gateway's token, which no turn is given.
func IsGatewayToken(variable string) bool { return slices.Contains(gatewayTokenVariables(), variable) }

func gatewayTokenVariables() []string {
	return []string{"PINCH_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD"}
}
