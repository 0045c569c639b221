package plugin

// Security says which of a CLI's own tools may run.
type Security string

// The security levels, strictest first.
const (
	// Deny turns them off.
	Deny Security = "deny"
	// Allowlist lets run only what is approved.
	Allowlist Security = "allowlist"
	// Full lets all run that pass the agent's filters.
	Full Security = "full"
)

// Ask says when a person is asked before a tool runs.
type Ask string

// The ask modes, strictest last.
const (
	// AskOff never asks: what is not approved is refused.
	AskOff Ask = "off"
	// AskOnMiss asks about what Allowlist would refuse.
	AskOnMiss Ask = "on-miss"
	// AskAlways asks about approved commands too.
	AskAlways Ask = "always"
)

// Policy is what a CLI needs to know of the exec policy when it starts. The
// rest is decided call by call, through [Host.Permit].
type Policy struct {
	Security Security
	Ask      Ask
	// Filtered says that tools.allow or tools.deny may refuse a tool that
	// Security would let through.
	Filtered bool
}

// NativeTools reports whether the CLI's shell, file and web tools are on at all.
func (p Policy) NativeTools() bool { return p.Security == Allowlist || p.Security == Full }

// Unrestricted reports whether every tool may run without the host being asked.
func (p Policy) Unrestricted() bool { return p.Security == Full && p.Ask == AskOff && !p.Filtered }

// A ToolKind is what a CLI's own tool does, in the words of tools.allow and
// tools.deny.
type ToolKind string

// The kinds of native tool.
const (
	ExecTool      ToolKind = "exec"
	ReadTool      ToolKind = "read"
	WriteTool     ToolKind = "write"
	EditTool      ToolKind = "edit"
	WebFetchTool  ToolKind = "web_fetch"
	WebSearchTool ToolKind = "web_search"
	OtherTool     ToolKind = "other"
	// MCPTool is a tool, named server__tool, of a server that the backend's own
	// args give to the CLI. Like a bridge tool, it need only pass the filters.
	MCPTool ToolKind = "mcp"
)

// A ToolUse is a CLI's request to run one of its own tools.
type ToolUse struct {
	// Name is the CLI's name for the tool.
	Name string
	Kind ToolKind
	// Command is the shell text of an ExecTool.
	Command string
	// Dir is where Command runs, if not in the workspace.
	Dir string
	// Paths are the files or folders that the tool touches. A ReadTool with
	// none is a miss.
	Paths []string
	// Detail shows a person the rest of the arguments.
	Detail string
}

// A Verdict answers a [ToolUse].
type Verdict struct {
	Allowed bool
	// Why explains a refusal to the model.
	Why string
}
