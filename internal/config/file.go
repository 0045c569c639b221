package config

import "example.com/pinch/plugin"

// The types in this file are the shape of the config file. They drive both the
// decoder and the JSON Schema, through these tags:
//
//	json     the key
//	enum     a string's values
//	range    a number's least and greatest
//	foreign  OpenClaw's keys that look like slips for ours, but are not
//	moved    key=place, for keys that people put beside this one by mistake
//	closed   no other key is allowed, here or below
//
// A pointer tells a zero that was written from a key that was left out.

type file struct {
	Schema anything            `json:"$schema"`
	Env    map[string]anything `json:"env"`
	Agents agentsFile          `json:"agents" moved:"model=agents.defaults.model cliBackends=agents.defaults.cliBackends sandbox=agents.defaults.sandbox"`
	Models struct {
		Providers map[string]providerFile `json:"providers"`
	} `json:"models" moved:"providers=models.providers"`
	Auth struct {
		Profiles map[string]profileFile `json:"profiles"`
		Order    map[string][]string    `json:"order"`
	} `json:"auth"`
	Secrets secretsFile `json:"secrets"`
	Tools   toolsFile   `json:"tools"`
	Session sessionFile `json:"session"`
	MCP     mcpFile     `json:"mcp" foreign:"acp" moved:"mcpServers=mcp.servers"`
	Skills  skillsFile  `json:"skills"`
	Gateway gatewayFile `json:"gateway"`
}

type agentsFile struct {
	Defaults struct {
		agentSettings
		CLIBackends map[string]backendFile `json:"cliBackends"`
	} `json:"defaults" moved:"model=defaults.model cliBackends=defaults.cliBackends tools=defaults.tools sandbox=defaults.sandbox"`
	List    []agentFile          `json:"list"`
	Entries map[string]agentFile `json:"entries"`
}

type agentFile struct {
	agentSettings
	ID      string `json:"id" moved:"cliBackends=agents.defaults.cliBackends"`
	Name    string `json:"name"`
	Default bool   `json:"default"`
}

// agentSettings may be given in agents.defaults and again for each agent.
type agentSettings struct {
	origin
	Workspace   string                    `json:"workspace"`
	Model       modelChoice               `json:"model" moved:"fallbacks=model.fallbacks"`
	Models      map[string]modelEntryFile `json:"models"`
	ModelPolicy *struct {
		Allow []string `json:"allow"`
	} `json:"modelPolicy"`
	ThinkingDefault        string         `json:"thinkingDefault" enum:"off,minimal,low,medium,high,xhigh,adaptive,max,ultra" moved:"thinking=thinkingDefault"`
	TimeoutSeconds         *int           `json:"timeoutSeconds" moved:"timeout=timeoutSeconds"`
	ContextTokens          int            `json:"contextTokens" range:"1"`
	Compaction             compactionFile `json:"compaction"`
	BootstrapMaxChars      int            `json:"bootstrapMaxChars" range:"1"`
	BootstrapTotalMaxChars int            `json:"bootstrapTotalMaxChars" range:"1"`
	Skills                 []string       `json:"skills"`
	Tools                  toolsFile      `json:"tools" moved:"exec=tools.exec"`
	MemorySearch           toggle         `json:"memorySearch"`
	Sandbox                struct {
		origin
		Mode string `json:"mode" enum:"off,non-main,all" moved:"enabled=mode"`
	} `json:"sandbox"`
}

type modelChoice struct {
	Primary   string   `json:"primary"`
	Fallbacks []string `json:"fallbacks"`
}

func (m *modelChoice) short() *string { return &m.Primary }

type modelEntryFile struct {
	Alias        string      `json:"alias"`
	AgentRuntime runtimeFile `json:"agentRuntime"`
	Params       struct {
		// Thinking is a level, or a vendor's own setting.
		Thinking    anything `json:"thinking"`
		MaxTokens   int      `json:"maxTokens" range:"1" foreign:"max_tokens"`
		Temperature *float64 `json:"temperature" range:"0,2"`
	} `json:"params"`
}

type runtimeFile struct {
	ID string `json:"id"`
}

type compactionFile struct {
	Model               string `json:"model" foreign:"mode"`
	ReserveTokens       *int   `json:"reserveTokens"`
	ReserveTokensFloor  *int   `json:"reserveTokensFloor"`
	KeepRecentTokens    *int   `json:"keepRecentTokens"`
	RecentTurnsPreserve *int   `json:"recentTurnsPreserve"`
	TimeoutSeconds      int    `json:"timeoutSeconds" range:"1"`
}

type toggle struct {
	Enabled *bool `json:"enabled"`
}

func (t toggle) off() bool { return t.Enabled != nil && !*t.Enabled }

type toolsFile struct {
	filterFile
	ByProvider map[string]filterFile `json:"byProvider"`
	Exec       execFile              `json:"exec" moved:"security=exec.security ask=exec.ask mode=exec.mode"`
	FS         struct {
		origin
		WorkspaceOnly *bool `json:"workspaceOnly"`
	} `json:"fs" moved:"workspaceOnly=fs.workspaceOnly"`
	Web struct {
		Search toggle `json:"search" foreign:"x_search"`
		Fetch  toggle `json:"fetch"`
	} `json:"web"`
	Sessions struct {
		Visibility string `json:"visibility" enum:"self,tree,agent,all"`
	} `json:"sessions"`
	Sandbox struct {
		Tools filterFile `json:"tools" moved:"mode=agents.defaults.sandbox.mode"`
	} `json:"sandbox"`
}

type filterFile struct {
	Profile   string   `json:"profile" enum:"minimal,coding,messaging,full"`
	Allow     []string `json:"allow" moved:"allowed=allow allowlist=allow"`
	AlsoAllow []string `json:"alsoAllow"`
	Deny      []string `json:"deny" moved:"denied=deny denylist=deny disallow=deny"`
}

type execFile struct {
	origin
	Security plugin.Security `json:"security" enum:"deny,allowlist,full"`
	Ask      plugin.Ask      `json:"ask" enum:"off,on-miss,always"`
	Mode     string          `json:"mode" enum:"deny,allowlist,ask,auto,full" foreign:"node"`
	Host     string          `json:"host" enum:"auto,gateway,sandbox,node"`
}

type backendFile struct {
	part `closed:"true"`
	plugin.CLIConfig
}

type providerFile struct {
	part
	limitsFile
	API            string                `json:"api"`
	BaseURL        string                `json:"baseUrl" moved:"url=baseUrl"`
	APIKey         secretFile            `json:"apiKey" moved:"key=apiKey"`
	AuthHeader     bool                  `json:"authHeader"`
	Headers        map[string]secretFile `json:"headers"`
	TimeoutSeconds int                   `json:"timeoutSeconds" range:"1" moved:"timeout=timeoutSeconds"`
	AgentRuntime   runtimeFile           `json:"agentRuntime"`
	Models         []struct {
		origin
		limitsFile
		ID           string      `json:"id"`
		Name         string      `json:"name"`
		Input        []string    `json:"input"`
		AgentRuntime runtimeFile `json:"agentRuntime"`
	} `json:"models"`
}

type limitsFile struct {
	ContextWindow int `json:"contextWindow"`
	ContextTokens int `json:"contextTokens"`
	MaxTokens     int `json:"maxTokens"`
}

type profileFile struct {
	part
	Provider string            `json:"provider"`
	Mode     string            `json:"mode" enum:"api_key,token,oauth,aws-sdk,cli"`
	APIKey   secretFile        `json:"apiKey" moved:"key=apiKey"`
	Env      map[string]string `json:"env"`
}

// A secretFile is a string, or a reference to a value kept elsewhere.
type secretFile struct {
	origin   `closed:"true"`
	Source   string `json:"source" enum:"env,file,exec,store"`
	Provider string `json:"provider"`
	ID       string `json:"id"`
	literal  string
}

func (s *secretFile) short() *string { return &s.literal }

type secretsFile struct {
	Providers map[string]secretProvider `json:"providers"`
	// Defaults names the provider of each source.
	Defaults map[string]string `json:"defaults"`
}

type secretProvider struct {
	part
	Source            string            `json:"source" enum:"env,file,exec,store"`
	Allowlist         []string          `json:"allowlist"`
	Path              string            `json:"path"`
	Mode              string            `json:"mode" enum:"json,singleValue"`
	MaxBytes          int               `json:"maxBytes" range:"1"`
	Command           string            `json:"command"`
	Args              []string          `json:"args"`
	Env               map[string]string `json:"env"`
	PassEnv           []string          `json:"passEnv"`
	JSONOnly          *bool             `json:"jsonOnly"`
	TimeoutMs         int               `json:"timeoutMs" range:"1"`
	MaxOutputBytes    int               `json:"maxOutputBytes" range:"1"`
	TrustedDirs       []string          `json:"trustedDirs"`
	AllowInsecurePath bool              `json:"allowInsecurePath"`
}

type sessionFile struct {
	Reset       *resetFile `json:"reset"`
	ResetByType struct {
		Direct *resetFile `json:"direct"`
		DM     *resetFile `json:"dm"`
	} `json:"resetByType"`
	ResetByChannel map[string]resetFile `json:"resetByChannel"`
	ResetTriggers  []string             `json:"resetTriggers"`
	IdleMinutes    int                  `json:"idleMinutes"`
}

type resetFile struct {
	Mode        string `json:"mode" enum:"daily,idle,none"`
	AtHour      *int   `json:"atHour" range:"0,23"`
	IdleMinutes *int   `json:"idleMinutes"`
}

type mcpFile struct {
	Servers          map[string]serverFile `json:"servers"`
	WorkspaceServers bool                  `json:"workspaceServers"`
	SessionIdleTTLMs *float64              `json:"sessionIdleTtlMs"`
}

type serverFile struct {
	part
	toggle
	Disabled            bool              `json:"disabled"`
	Command             string            `json:"command"`
	Args                []string          `json:"args"`
	Env                 map[string]string `json:"env"`
	Cwd                 string            `json:"cwd"`
	WorkingDirectory    string            `json:"workingDirectory"`
	URL                 string            `json:"url"`
	Transport           string            `json:"transport" enum:"stdio,streamable-http,http,sse"`
	Type                string            `json:"type" enum:"stdio,streamable-http,http,sse"`
	Headers             map[string]string `json:"headers"`
	Timeout             float64           `json:"timeout"`
	RequestTimeoutMs    float64           `json:"requestTimeoutMs"`
	ConnectTimeout      float64           `json:"connectTimeout" foreign:"connect_timeout"`
	ConnectionTimeoutMs float64           `json:"connectionTimeoutMs"`
	ToolFilter          struct {
		Include []string `json:"include" moved:"allow=include"`
		Exclude []string `json:"exclude" moved:"deny=exclude"`
	} `json:"toolFilter"`
}

type skillsFile struct {
	Load struct {
		origin
		ExtraDirs []string `json:"extraDirs"`
	} `json:"load" moved:"extraDirs=load.extraDirs"`
	Entries map[string]struct {
		part
		toggle
		Env    map[string]string `json:"env"`
		APIKey secretFile        `json:"apiKey"`
		Config anything          `json:"config"`
	} `json:"entries"`
}

type gatewayFile struct {
	part
	Port           *int   `json:"port" range:"0,65535"`
	Bind           string `json:"bind" moved:"host=bind"`
	CustomBindHost string `json:"customBindHost"`
	Auth           struct {
		Mode     string     `json:"mode" enum:"token,password,trusted-proxy,none"`
		Token    secretFile `json:"token"`
		Password secretFile `json:"password"`
	} `json:"auth" moved:"token=auth.token"`
	TLS            toggle   `json:"tls"`
	AllowedHosts   []string `json:"allowedHosts"`
	AllowedOrigins []string `json:"allowedOrigins"`
	ControlUI      struct {
		AllowedOrigins []string `json:"allowedOrigins"`
	} `json:"controlUi"`
	HTTP struct {
		Endpoints struct {
			ChatCompletions toggle `json:"chatCompletions"`
			Responses       toggle `json:"responses"`
			Messages        toggle `json:"messages"`
		} `json:"endpoints"`
	} `json:"http"`
	Live struct {
		MaxProcesses int     `json:"maxProcesses" range:"1,1024"`
		MaxMemoryMB  int     `json:"maxMemoryMb" range:"1,1048576"`
		IdleMinutes  float64 `json:"idleMinutes" range:"0.001"`
		Spares       *int    `json:"spares" range:"0,1024"`
	} `json:"live"`
}
