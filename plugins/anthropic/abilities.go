package anthropic

import (
	"golang.org/x/mod/semver"

	"example.com/pinch/plugin"
)

const (
	// revisingVersion is the first release on which the tests have shown that a live session
	// can be cut back and given a new system prompt. Neither request is in Claude's published
	// types, and a release that does not know a field reports success all the same.
	revisingVersion = "2.1.361"
	// maxLiveHistory is about how many messages Claude takes on stdin in the time that it needs to start.
	maxLiveHistory = 40
)

func revises(launch *plugin.Launch) bool {
	return semver.Compare("v"+launch.Version, "v"+revisingVersion) >= 0
}

func abilities(launch plugin.Launch) plugin.SessionAbilities {
	config := launch.Config
	// A config with another way to pass the system prompt is followed to the letter.
	ownPrompt := config.SystemPromptWhen == "always" && (config.SystemPromptFileArg == appendPromptFlag || config.SystemPromptFileArg == replacePromptFlag)
	can := plugin.SessionAbilities{
		TakesHistory: true, TakesSchema: takesSchema(launch.Schema), LateInstructions: ownPrompt,
		// Claude can change only a prompt that takes the place of its own.
		ChangesSystemPrompt: ownPrompt && replacesPrompt(&launch) && revises(&launch),
	}
	if writesTranscript(&launch) {
		can.MaxLiveHistory = maxLiveHistory
	}
	return can
}

func replacesPrompt(launch *plugin.Launch) bool {
	flag := launch.Config.SystemPromptFileArg
	return flag == replacePromptFlag || flag == appendPromptFlag && launch.ReplacesSystemPrompt()
}

// writesTranscript is false where the owner's hooks run, since they see only what comes on stdin.
func writesTranscript(launch *plugin.Launch) bool { return !launch.Policy.Unrestricted() }
