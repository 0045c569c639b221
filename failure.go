package pinch

import (
	"cmp"
	"errors"
	"strings"
	"time"
	"unicode"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

const (
	maxFailureChars = 500
	// maxCooldown bounds what an upstream may ask for; weekly limits are the longest known.
	maxCooldown = 7 * 24 * time.Hour
	// strikeMemory is how long after a cooldown another failure still lengthens the next.
	strikeMemory = time.Hour
)

// explain returns an error as a failure that is fit to show and store: one
// short line without secrets, and a next step.
func explain(c *candidate, err error, moreSecrets ...string) *plugin.Failure {
	failure := plugin.Failure{Reason: plugin.Unknown, Message: err.Error()}
	if typed, ok := errors.AsType[*plugin.Failure](err); ok {
		failure = *typed
	}
	failure.Message = c.redact(failure.Message, moreSecrets...)
	words := strings.FieldsFunc(failure.Message, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	failure.Message = history.Cut(strings.ToValidUTF8(strings.Join(words, " "), "\uFFFD"), maxFailureChars)
	failure.Reason = cmp.Or(failure.Reason, plugin.Unknown)
	failure.Hint = cmp.Or(failure.Hint, defaultHint(c, failure.Reason))
	return &failure
}

func defaultHint(c *candidate, reason plugin.Reason) string {
	fallback := ""
	if c.alone {
		fallback = ", or add a fallback with --fallback or agents.defaults.model.fallbacks"
	}
	switch reason {
	case plugin.Auth:
		if !c.isCLI() {
			return "check the key in " + strings.Join(append([]string{"models.providers." + c.provider + ".apiKey"}, c.backend.keyVariables...), " or ")
		} else if login := c.backend.cli.Login; login != nil {
			return login.Hint()
		}
		return "log in to " + c.backend.cli.Config.Command + ", or give it a key in " + c.backend.cli.Key("env")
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
	case plugin.SessionExpired:
		return "send /reset soft to start the CLI's session anew from the transcript"
	}
	if c.isCLI() {
		return "run `pinch doctor`; `pinch agent --dry-run` shows the command to try by hand"
	}
	return "check models.providers." + c.provider + " and the request; `pinch doctor --probe` tries a plain turn"
}

// cooldownAfter returns the cooldown that a failure earns, or nil if the fault
// may lie with this request alone.
func cooldownAfter(c *candidate, failure *plugin.Failure, now time.Time) *store.Cooldown {
	cooldown := store.Cooldown{
		Credential: c.access().credential, Model: c.model,
		Reason: failure.Reason, Message: failure.Message, Hint: failure.Hint,
	}
	steps := []time.Duration{30 * time.Second, time.Minute, 5 * time.Minute}
	whole := failure.WholeCredential
	switch failure.Reason {
	case plugin.RateLimit, plugin.Overloaded, plugin.ServerError, plugin.Timeout:
	case plugin.Network:
		whole = true
	case plugin.ModelNotFound:
		steps = steps[1:]
	case plugin.Auth, plugin.Unavailable:
		// A person mends these, and should not then wait long to see it.
		steps, whole = []time.Duration{time.Minute, 5 * time.Minute, 10 * time.Minute}, true
	case plugin.Billing:
		steps, whole = []time.Duration{5 * time.Minute, 15 * time.Minute, time.Hour}, true
	default:
		return nil
	}
	if whole {
		cooldown.Model = store.AllModels
	}
	if last := c.access().cooldown; last != nil && now.Sub(last.Until) < strikeMemory {
		cooldown.Strikes = last.Strikes + 1
	}
	cooldown.Until = now.Add(min(cmp.Or(failure.RetryAfter, steps[min(cooldown.Strikes, len(steps)-1)]), maxCooldown))
	return &cooldown
}
