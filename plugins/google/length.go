package google

import "example.com/pinch/plugin"

// reachesOutputLimit reports whether a response, with its reasoning, is as long as a
// Gemini model can make one. The CLI gives no other sign that a text was cut.
func reachesOutputLimit(tokens int) bool {
	// The API's count may fall a few short of the limit.
	const limit, slack = 65_536, 16
	return tokens >= limit-slack
}

// markCut returns a reply that says so if the session's last response was cut.
func markCut(reply plugin.Reply, record string) plugin.Reply {
	// The turn's count is a sum over its responses, so it can only rule a cut out.
	mayBeCut := reply.Stop == "" && reachesOutputLimit(reply.Usage.Output)
	if mayBeCut && reachesOutputLimit(lastResponseTokens(record)) {
		reply.Stop = plugin.StopLength
	}
	return reply
}

func lastResponseTokens(record string) (tokens int) {
	for e := range entries(record, 0) {
		if e.Type == "gemini" {
			tokens = e.Tokens.Output + e.Tokens.Thoughts
		}
	}
	return tokens
}
