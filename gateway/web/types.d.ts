// The gateway's JSON, as far as the page reads it. The Go types of the same names are the source.

export interface Usage { input: number; output: number; cacheRead: number; cacheWrite: number }
export interface Context { how?: string; reason?: string; summary?: boolean; truncated?: boolean; withheld?: boolean }
export interface Attempt {
	provider: string; model: string; result: "success" | "failed" | "skipped"; startMs: number; durationMs: number;
	profile?: string; reason?: string; error?: string; hint?: string; context?: Context; wrote?: number;
}
export interface ModelInfo {
	ref: string; kind: "cli" | "api"; alias?: string; role?: string; profile?: string; contextTokens?: number;
	problem?: string; reason?: string; hint?: string; coolsUntil?: string;
}
export interface LiveProcess {
	pid: number; state: string; model?: string; server?: string; since?: string; memoryBytes?: number;
	agent?: string; sessionKey?: string; sessionId?: string;
}
export interface ProcessTree { processes: LiveProcess[]; memoryBytes: number; waitingBytes: number; budgetBytes: number }
export interface Status {
	version: string; uptimeSeconds: number; requests: number; agent: string; chain: ModelInfo[]; tree: ProcessTree;
	configError?: string; draining?: boolean;
}
export interface Catalog { agents: string[]; models: ModelInfo[] }
export interface SessionInfo {
	id: string; agent: string; channel: string; updated: string; messages: number; usage: Usage;
	key?: string; account?: string; ended?: string; model?: string;
}
export interface Image { mediaType: string; data: string }
export interface Part {
	text?: string; image?: Image; thinking?: { text?: string };
	call?: { name: string; args?: unknown }; result?: { parts?: Part[]; isError?: boolean };
}
export interface StoredMessage { seq: number; follows?: number; role: "user" | "assistant"; parts: Part[]; model?: string; begunBy?: string[] }
export interface TurnRecord { at: string; seq: number; model: string; answered: boolean; durationMs: number; usage: Usage; attempts: Attempt[] }
export interface Transcript extends SessionInfo { summary?: string; entries: StoredMessage[]; turns: TurnRecord[] }
export interface UsageTotal { day: string; model: string; turns: number; failed: number; failovers: number; usage: Usage; meanMs: number }
export interface UsageReport { days: string[]; totals: UsageTotal[] }
export interface Question { id: string; agent: string; sessionKey: string; model: string; tool: string; action: string; expires: string }
export interface TurnEvent { kind: string; text?: string; model?: string; attempt?: Attempt }
export interface Result { text: string; provider: string; model: string; usage: Usage; durationMs: number; attempts: Attempt[]; notices?: string[] }
export interface Line { event?: TurnEvent; question?: Question; settled?: string; result?: Result; error?: { kind: string; message: string } }

/** A View fills its root. The signal ends when the person goes elsewhere. */
export type View = (root: HTMLElement, query: URLSearchParams, signal: AbortSignal) => void | Promise<void>;
