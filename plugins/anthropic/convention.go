package anthropic

import "example.com/pinch/plugin"

// outputConvention covers `claude --output-format json`, and the CLIs that pass
// on the usage of Anthropic's API.
func outputConvention() plugin.OutputConvention {
	return plugin.OutputConvention{
		ErrorStatus: []string{"api_error_status"},
		Tokens: plugin.TokenPaths{
			CacheRead:  []string{"cache_read_input_tokens"},
			CacheWrite: []string{"cache_creation_input_tokens"},
		},
	}
}
