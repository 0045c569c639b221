package route

import (
	"cmp"
	"errors"
	"strings"
	"unicode"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

const maxFailureChars = 500

// Explain returns an error as a failure that is fit to show and store: one
// short line without secrets, and a next step.
func (c *Candidate) Explain(err error, moreSecrets ...string) *plugin.Failure {
	failure := plugin.Failure{Reason: plugin.Unknown, Message: err.Error()}
	if typed, ok := errors.AsType[*plugin.Failure](err); ok {
		failure = *typed
	}
	words := strings.FieldsFunc(c.Redact(failure.Message, moreSecrets...), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	failure.Message = history.Cut(strings.ToValidUTF8(strings.Join(words, " "), "\uFFFD"), maxFailureChars)
	failure.Reason = cmp.Or(failure.Reason, plugin.Unknown)
	failure.Hint = cmp.Or(failure.Hint, c.defaultHint(failure.Reason))
	return &failure
}

func (c *Candidate) defaultHint(reason plugin.Reason) string {
	fallback := ""
	if c.alone {
		fallback = ", or add a fallback with --fallback or agents.defaults.model.fallbacks"
	}
	switch reason {
	case plugin.Auth:
		return c.Backend.loginHint()
	case plugin.Billing:
		return "add credit to the account" + fallback
	case plugin.RateLimit, plugin.Overloaded, plugin.ServerError:
		return "try again later" + fallback
	case plugin.Network, plugin.Timeout:
		return "check the network and the provider's address" + fallback
	case plugin.ModelNotFound:
		return "check the model's name, and that this account may use it; `pinch models list` shows the known ones"
	case plugin.ContextOverflow:
		return "send a shorter message, /compact or /new, or use a model with a larger window"
	case plugin.Refused:
		return "reword the message; pinch does not take a refused request to another model"
	case plugin.SessionExpired:
		return "send /reset soft to start the CLI's session anew from the transcript"
	}
	if c.Backend.Kind == CLI {
		return "run `pinch doctor`; `pinch agent --dry-run` shows the command to try by hand"
	}
	return "check models.providers." + c.Provider + " and the request; `pinch doctor --probe` tries a plain turn"
}

func (b *Backend) loginHint() string {
	switch {
	case b.Kind == API:
		return "check the key in " + strings.Join(append([]string{"models.providers." + b.ID + ".apiKey"}, b.KeyVariables...), " or ")
	case b.CLI.Login != nil:
		return b.CLI.Login.Hint()
	}
	return "log in to " + b.CLI.Config.Command + ", or give it a key in " + b.CLI.Key("env")
}
