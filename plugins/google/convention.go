package google

import "example.com/pinch/plugin"

// outputConvention covers the stats of Gemini CLI and its forks, which come
// either summed up or by model.
func outputConvention() plugin.OutputConvention {
	return plugin.OutputConvention{
		Usage: []string{"stats", "stats.models.*.tokens", "stats.models.*"},
		Tokens: plugin.TokenPaths{
			Input:            []string{"prompt"},
			CacheReadInInput: []string{"cached"},
			Output:           []string{"candidates"},
			Reasoning:        []string{"thoughts"},
		},
	}
}
