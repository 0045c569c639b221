package plugin

// An OutputConvention names the fields that one family of CLIs prints, so that a
// backend defined only in config is understood without [OutputPaths]. Every
// field is optional. A path is keys and list indexes joined by dots, and the
// first path that holds a value is used, in the order of registration.
type OutputConvention struct {
	// EventText returns the whole message that one line of jsonl output adds to
	// the answer, or "". It may be called concurrently.
	EventText func(event []byte) string
	// SessionID paths are used if no line of jsonl output has one of the
	// backend's sessionIdFields.
	SessionID []string
	// ErrorStatus paths hold the HTTP status of an error.
	ErrorStatus []string
	// Usage paths hold an object of token counts. One "*" among the keys stands
	// for every member, and their counts add up.
	Usage []string
	// Tokens locates the counts within such an object.
	Tokens TokenPaths
}

// TokenPaths locate the counts in a usage object.
type TokenPaths struct {
	// Input is the size of the prompt, which includes any CacheReadInInput.
	Input []string
	// CacheReadInInput counts cached tokens that Input counts too, and CacheRead
	// those that it leaves out.
	CacheReadInInput []string
	CacheRead        []string
	CacheWrite       []string
	Output           []string
	// Reasoning counts output that Output leaves out.
	Reasoning []string
}
