package plugin

import (
	"cmp"
	"maps"
	"slices"
)

// CLIConfig says how to run a CLI. It is both a plugin's defaults and the value
// of agents.defaults.cliBackends.<id>; docs/backends.md describes each key.
// An enum tag lists a key's values, and a range tag its least and greatest.
type CLIConfig struct {
	Command    string   `json:"command,omitzero"`
	Args       []string `json:"args,omitzero"`
	ResumeArgs []string `json:"resumeArgs,omitzero"`

	Output       string      `json:"output,omitzero" enum:"text,json,jsonl"`
	ResumeOutput string      `json:"resumeOutput,omitzero" enum:"text,json,jsonl"`
	JSONLDialect string      `json:"jsonlDialect,omitzero"`
	OutputPaths  OutputPaths `json:"outputPaths,omitzero"`
	// LiveSession names a live protocol, or is "none".
	LiveSession string `json:"liveSession,omitzero"`

	Input             string `json:"input,omitzero" enum:"arg,stdin"`
	MaxPromptArgChars int    `json:"maxPromptArgChars,omitzero" range:"1"`

	Env      map[string]string `json:"env,omitzero"`
	ClearEnv []string          `json:"clearEnv,omitzero"`
	// Variables names those of the environment by which the CLI chooses its login,
	// endpoint or model; "*" stands for any text. Nil means that it may read any.
	Variables []string `json:"variables,omitzero"`

	ModelArg     string            `json:"modelArg,omitzero"`
	ModelAliases map[string]string `json:"modelAliases,omitzero"`

	SessionArg      string   `json:"sessionArg,omitzero"`
	SessionArgs     []string `json:"sessionArgs,omitzero"`
	SessionMode     string   `json:"sessionMode,omitzero" enum:"always,existing,none"`
	SessionIDFields []string `json:"sessionIdFields,omitzero"`

	SystemPromptArg           string `json:"systemPromptArg,omitzero"`
	SystemPromptFileArg       string `json:"systemPromptFileArg,omitzero"`
	SystemPromptFileEnv       string `json:"systemPromptFileEnv,omitzero"`
	SystemPromptFileConfigArg string `json:"systemPromptFileConfigArg,omitzero"`
	SystemPromptFileConfigKey string `json:"systemPromptFileConfigKey,omitzero"`
	SystemPromptWhen          string `json:"systemPromptWhen,omitzero" enum:"first,always,never"`
	SystemPromptMode          string `json:"systemPromptMode,omitzero" enum:"append,replace"`

	ImageArg       string `json:"imageArg,omitzero"`
	ImageMode      string `json:"imageMode,omitzero" enum:"repeat,list"`
	ImagePathScope string `json:"imagePathScope,omitzero" enum:"temp,workspace"`

	Serialize            *bool          `json:"serialize,omitzero"`
	ReseedFromRaw        *bool          `json:"reseedFromRawTranscriptWhenUncompacted,omitzero"`
	OwnsNativeCompaction *bool          `json:"ownsNativeCompaction,omitzero"`
	BundleMCP            *bool          `json:"bundleMcp,omitzero"`
	BundleMCPMode        string         `json:"bundleMcpMode,omitzero"`
	TextTransforms       TextTransforms `json:"textTransforms,omitzero"`
	Reliability          Reliability    `json:"reliability,omitzero"`
}

// OutputPaths locate values in a CLI's own JSON events. A path is keys and list
// indexes joined by dots. Each When field picks the events in which every path
// has the given value.
type OutputPaths struct {
	// Text is the answer, or a piece of it.
	Text     string            `json:"text,omitzero"`
	TextWhen map[string]string `json:"textWhen,omitzero"`
	// TextIsDelta joins pieces with nothing between them.
	TextIsDelta bool `json:"textIsDelta,omitzero"`
	// Thinking is a piece of the model's reasoning.
	Thinking     string            `json:"thinking,omitzero"`
	ThinkingWhen map[string]string `json:"thinkingWhen,omitzero"`

	// Error is the message of a failure, and Retry that of a failure which the CLI
	// is about to retry. Each adds to the events that are recognised anyway.
	Error     string            `json:"error,omitzero"`
	ErrorWhen map[string]string `json:"errorWhen,omitzero"`
	Retry     string            `json:"retry,omitzero"`
	RetryWhen map[string]string `json:"retryWhen,omitzero"`
	// ErrorStatus is the HTTP status in either kind of event.
	ErrorStatus string `json:"errorStatus,omitzero"`
	// RetryLine is no path, but a regular expression for a logged line that
	// announces a retry. Its first group, if it has one, is the message.
	RetryLine string `json:"retryLine,omitzero"`

	// UsageWhen picks the event that ends one response of the model and counts its tokens.
	UsageWhen  map[string]string `json:"usageWhen,omitzero"`
	Input      string            `json:"input,omitzero"`
	Output     string            `json:"output,omitzero"`
	CacheRead  string            `json:"cacheRead,omitzero"`
	CacheWrite string            `json:"cacheWrite,omitzero"`
	// Reasoning counts output tokens that Output leaves out.
	Reasoning string `json:"reasoning,omitzero"`
	// InputIncludesCache says that Input also counts the cached tokens.
	InputIncludesCache bool `json:"inputIncludesCache,omitzero"`
}

// Reliability bounds a CLI's output and its silence.
type Reliability struct {
	OutputLimits struct {
		MaxTurnRawChars int `json:"maxTurnRawChars,omitzero" range:"1"`
		MaxTurnLines    int `json:"maxTurnLines,omitzero" range:"1"`
	} `json:"outputLimits,omitzero"`
	Watchdog struct {
		Fresh  Watchdog `json:"fresh,omitzero"`
		Resume Watchdog `json:"resume,omitzero"`
	} `json:"watchdog,omitzero"`
}

// A Watchdog sets how long a CLI may print nothing: NoOutputTimeoutMs, else a
// share of the turn's timeout between MinMs and MaxMs.
type Watchdog struct {
	NoOutputTimeoutMs    int     `json:"noOutputTimeoutMs,omitzero" range:"1000"`
	NoOutputTimeoutRatio float64 `json:"noOutputTimeoutRatio,omitzero" range:"0.05,0.95"`
	MinMs                int     `json:"minMs,omitzero" range:"1000"`
	MaxMs                int     `json:"maxMs,omitzero" range:"1000"`
}

// Merge returns c with what is set in over on top. Scalars and lists replace,
// maps and reliability merge by key, and clearEnv is a union. The result shares
// no list or map with either, so Merge(CLIConfig{}) is a copy.
func (c CLIConfig) Merge(over CLIConfig) CLIConfig {
	for field, value := range map[*string]string{
		&c.Command: over.Command, &c.Output: over.Output, &c.ResumeOutput: over.ResumeOutput,
		&c.JSONLDialect: over.JSONLDialect, &c.LiveSession: over.LiveSession, &c.Input: over.Input,
		&c.ModelArg: over.ModelArg, &c.SessionArg: over.SessionArg, &c.SessionMode: over.SessionMode,
		&c.SystemPromptArg: over.SystemPromptArg, &c.SystemPromptFileArg: over.SystemPromptFileArg,
		&c.SystemPromptFileConfigArg: over.SystemPromptFileConfigArg, &c.SystemPromptFileConfigKey: over.SystemPromptFileConfigKey,
		&c.SystemPromptFileEnv: over.SystemPromptFileEnv,
		&c.SystemPromptWhen:    over.SystemPromptWhen, &c.SystemPromptMode: over.SystemPromptMode,
		&c.ImageArg: over.ImageArg, &c.ImageMode: over.ImageMode, &c.ImagePathScope: over.ImagePathScope,
		&c.BundleMCPMode: over.BundleMCPMode,
	} {
		*field = cmp.Or(value, *field)
	}
	c.Args = replaceList(c.Args, over.Args)
	c.ResumeArgs = replaceList(c.ResumeArgs, over.ResumeArgs)
	c.SessionArgs = replaceList(c.SessionArgs, over.SessionArgs)
	c.SessionIDFields = replaceList(c.SessionIDFields, over.SessionIDFields)
	c.TextTransforms.Input = replaceList(c.TextTransforms.Input, over.TextTransforms.Input)
	c.TextTransforms.Output = replaceList(c.TextTransforms.Output, over.TextTransforms.Output)
	c.Variables = replaceList(c.Variables, over.Variables)
	c.ClearEnv = slices.Concat(c.ClearEnv, over.ClearEnv)
	c.Env = mergeMaps(c.Env, over.Env)
	c.ModelAliases = mergeMaps(c.ModelAliases, over.ModelAliases)
	c.MaxPromptArgChars = cmp.Or(over.MaxPromptArgChars, c.MaxPromptArgChars)
	c.Serialize = cmp.Or(over.Serialize, c.Serialize)
	c.ReseedFromRaw = cmp.Or(over.ReseedFromRaw, c.ReseedFromRaw)
	c.OwnsNativeCompaction = cmp.Or(over.OwnsNativeCompaction, c.OwnsNativeCompaction)
	c.BundleMCP = cmp.Or(over.BundleMCP, c.BundleMCP)
	c.OutputPaths = c.OutputPaths.merge(over.OutputPaths)

	limits, overLimits := &c.Reliability.OutputLimits, over.Reliability.OutputLimits
	limits.MaxTurnRawChars = cmp.Or(overLimits.MaxTurnRawChars, limits.MaxTurnRawChars)
	limits.MaxTurnLines = cmp.Or(overLimits.MaxTurnLines, limits.MaxTurnLines)
	watchdog := &c.Reliability.Watchdog
	watchdog.Fresh = watchdog.Fresh.merge(over.Reliability.Watchdog.Fresh)
	watchdog.Resume = watchdog.Resume.merge(over.Reliability.Watchdog.Resume)
	return c
}

func (p OutputPaths) merge(over OutputPaths) OutputPaths {
	return OutputPaths{
		Text:               cmp.Or(over.Text, p.Text),
		TextWhen:           mergeMaps(p.TextWhen, over.TextWhen),
		TextIsDelta:        cmp.Or(over.TextIsDelta, p.TextIsDelta),
		Thinking:           cmp.Or(over.Thinking, p.Thinking),
		ThinkingWhen:       mergeMaps(p.ThinkingWhen, over.ThinkingWhen),
		Error:              cmp.Or(over.Error, p.Error),
		ErrorWhen:          mergeMaps(p.ErrorWhen, over.ErrorWhen),
		Retry:              cmp.Or(over.Retry, p.Retry),
		RetryWhen:          mergeMaps(p.RetryWhen, over.RetryWhen),
		ErrorStatus:        cmp.Or(over.ErrorStatus, p.ErrorStatus),
		RetryLine:          cmp.Or(over.RetryLine, p.RetryLine),
		UsageWhen:          mergeMaps(p.UsageWhen, over.UsageWhen),
		Input:              cmp.Or(over.Input, p.Input),
		Output:             cmp.Or(over.Output, p.Output),
		CacheRead:          cmp.Or(over.CacheRead, p.CacheRead),
		CacheWrite:         cmp.Or(over.CacheWrite, p.CacheWrite),
		Reasoning:          cmp.Or(over.Reasoning, p.Reasoning),
		InputIncludesCache: cmp.Or(over.InputIncludesCache, p.InputIncludesCache),
	}
}

func (w Watchdog) merge(over Watchdog) Watchdog {
	return Watchdog{
		NoOutputTimeoutMs:    cmp.Or(over.NoOutputTimeoutMs, w.NoOutputTimeoutMs),
		NoOutputTimeoutRatio: cmp.Or(over.NoOutputTimeoutRatio, w.NoOutputTimeoutRatio),
		MinMs:                cmp.Or(over.MinMs, w.MinMs),
		MaxMs:                cmp.Or(over.MaxMs, w.MaxMs),
	}
}

func replaceList[T any](base, over []T) []T {
	if over != nil {
		base = over
	}
	return slices.Clone(base)
}

func mergeMaps(base, over map[string]string) map[string]string {
	merged := make(map[string]string, len(base)+len(over))
	maps.Copy(merged, base)
	maps.Copy(merged, over)
	return merged
}
