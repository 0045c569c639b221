-- Times are Unix milliseconds.

CREATE TABLE sessions (
	id          TEXT PRIMARY KEY,
	agent       TEXT NOT NULL,
	account     TEXT NOT NULL,
	channel     TEXT NOT NULL,
	-- Empty for a conversation that its client resends, which is found by head.
	key         TEXT NOT NULL,
	head        TEXT NOT NULL,
	created_at  INTEGER NOT NULL,
	updated_at  INTEGER NOT NULL,
	-- Zero until the session is reset.
	ended_at    INTEGER NOT NULL,
	last_seq    INTEGER NOT NULL,
	summary_seq INTEGER NOT NULL,
	-- JSON: pinned model and thinking level, who answered last, usage, context size, bindings.
	state       TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX sessions_by_key ON sessions (agent, account, key) WHERE key <> '' AND ended_at = 0;
CREATE INDEX sessions_by_head ON sessions (head) WHERE head <> '';

CREATE TABLE messages (
	session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
	seq        INTEGER NOT NULL,
	at         INTEGER NOT NULL,
	role       TEXT NOT NULL,
	-- The ref of the model that wrote it, if one did.
	model      TEXT NOT NULL,
	-- JSON: a list of parts, without the data of their images.
	parts      TEXT NOT NULL,
	PRIMARY KEY (session_id, seq)
) STRICT;

-- The data of a message's images, in pieces.
CREATE TABLE images (
	session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
	seq        INTEGER NOT NULL,
	-- Which of the message's images, from zero.
	image      INTEGER NOT NULL,
	-- Where the piece starts in an image of this size.
	start      INTEGER NOT NULL,
	size       INTEGER NOT NULL,
	data       BLOB NOT NULL,
	PRIMARY KEY (session_id, seq, image, start)
) STRICT;

CREATE TABLE summaries (
	session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
	text       TEXT NOT NULL
) STRICT;

-- The usage ledger. It holds no message text, and outlives its sessions.
CREATE TABLE turns (
	at          INTEGER NOT NULL,
	session_id  TEXT NOT NULL,
	-- The session's last message once the turn had ended.
	seq         INTEGER NOT NULL,
	agent       TEXT NOT NULL,
	channel     TEXT NOT NULL,
	model       TEXT NOT NULL,
	answered    INTEGER NOT NULL,
	failed_over INTEGER NOT NULL,
	duration_ms INTEGER NOT NULL,
	input       INTEGER NOT NULL,
	output      INTEGER NOT NULL,
	cache_read  INTEGER NOT NULL,
	cache_write INTEGER NOT NULL,
	-- JSON: each attempt, with how the context reached it.
	attempts    TEXT NOT NULL
) STRICT;
CREATE INDEX turns_by_time ON turns (at);
CREATE INDEX turns_by_session ON turns (session_id, at) WHERE session_id <> '';

CREATE TABLE cooldowns (
	-- A digest of the provider and its credential.
	credential TEXT NOT NULL,
	-- "*" covers every model.
	model      TEXT NOT NULL,
	until      INTEGER NOT NULL,
	strikes    INTEGER NOT NULL,
	reason     TEXT NOT NULL,
	message    TEXT NOT NULL,
	hint       TEXT NOT NULL,
	PRIMARY KEY (credential, model)
) STRICT, WITHOUT ROWID;
