-- The sessions that pinch has started in the CLIs, which go when their conversation does.
CREATE TABLE cli_sessions (
	backend      TEXT NOT NULL,
	-- The CLI's own id.
	id           TEXT NOT NULL,
	-- The conversation, which may be gone, or may never have been stored.
	session_id   TEXT NOT NULL,
	profile      TEXT NOT NULL,
	-- The CLI's working directory. It is relative within the state folder, and empty if unknown.
	dir          TEXT NOT NULL,
	-- When to remove it, if its conversation does not exist by then.
	remove_after INTEGER NOT NULL,
	-- JSON: the variables that said where the CLI keeps its sessions. It is null if unknown.
	place        TEXT NOT NULL,
	-- JSON: when the conversation prompted this CLI under format 1, which recorded only its latest session.
	early        TEXT NOT NULL,
	PRIMARY KEY (backend, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX cli_sessions_by_session ON cli_sessions (session_id);
CREATE INDEX cli_sessions_by_time ON cli_sessions (remove_after);

INSERT OR IGNORE INTO cli_sessions
SELECT binding.key, binding.value ->> 'sessionId', sessions.id, coalesce(binding.value ->> '$.fingerprint.profile', ''), '', 0, 'null', (
	SELECT json_group_array(json_object(
		'from', turns.at + (attempt.value ->> 'startMs'),
		-- Each of the three terms was rounded down.
		'to', turns.at + (attempt.value ->> 'startMs') + (attempt.value ->> 'durationMs') + 3,
		'new', json(iif(attempt.value ->> '$.context.how' IN ('resumed', 'caught-up'), 'false', 'true'))
	))
	FROM turns, json_each(turns.attempts) AS attempt
	WHERE turns.session_id = sessions.id AND turns.session_id <> '' AND attempt.value ->> 'provider' = binding.key
	-- Only a reply from the model's server proves that the CLI took the prompt.
	AND (attempt.value ->> 'result' = 'success' OR attempt.value ->> 'result' = 'failed' AND (
		attempt.value ->> 'status' > 0
		OR attempt.value ->> 'reason' IN ('rate_limit', 'billing', 'overloaded', 'server_error', 'context_overflow', 'empty_response')
	))
)
FROM sessions, json_each(sessions.state, '$.bindings') AS binding
WHERE binding.value ->> 'sessionId' <> '' AND NOT coalesce(binding.value ->> 'openCall', false);

-- Has a row until the CLI sessions that format 1 lost track of, before this time, have been looked for.
CREATE TABLE strays_due (before INTEGER NOT NULL) STRICT;
INSERT INTO strays_due SELECT CAST(unixepoch('subsec') * 1000 AS INTEGER) WHERE EXISTS (SELECT 1 FROM turns);

-- What a CLI said of itself, such as its version.
CREATE TABLE cli_answers (
	-- A digest of the question and the program.
	question TEXT PRIMARY KEY,
	-- A digest of what the answer depends on. It is asked again when that changes.
	stamp    TEXT NOT NULL,
	answer   TEXT NOT NULL,
	at       INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX resent_sessions_by_time ON sessions (updated_at) WHERE key = '';

-- The key was the only record of whose session this is.
UPDATE sessions SET state = json_set(state, '$.user', substr(key, length('openai-user:') + 1)) WHERE key LIKE 'openai-user:_%';

-- An upstream's error may quote a message, so it is kept only while its session is.
UPDATE turns SET attempts = (SELECT json_group_array(json_remove(value, '$.error')) FROM json_each(turns.attempts))
WHERE attempts LIKE '%"error"%' AND session_id NOT IN (SELECT id FROM sessions);

-- A skipped attempt quoted the error that began the cooldown, which may be another session's.
UPDATE turns SET attempts = (
	SELECT json_group_array(json(iif(value ->> 'error' LIKE 'cooling down for %', json_set(value, '$.error', 'cooling down'), value)))
	FROM json_each(turns.attempts)
) WHERE attempts LIKE '%"cooling down for %';

-- Has a row while the file may hold scraps of deleted text, with the time at which to rewrite it.
CREATE TABLE rewrite_due (at INTEGER NOT NULL) STRICT;
-- Format 1 left dropped conversations in its free pages.
INSERT INTO rewrite_due SELECT 0 WHERE EXISTS (SELECT 1 FROM turns);

-- Set on an answer in a resent conversation if it holds tool runs, of which its client
-- knows nothing. It is the digest of the client's history up to that answer. The message
-- that it answers has the digest of its request.
ALTER TABLE messages ADD COLUMN head TEXT NOT NULL DEFAULT '';
CREATE INDEX messages_by_head ON messages (head) WHERE head <> '';
