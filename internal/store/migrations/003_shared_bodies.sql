-- moveBodies empties these two into the new tables, and drops them.
DROP INDEX messages_by_head;
ALTER TABLE messages RENAME TO old_messages;
ALTER TABLE images RENAME TO old_images;

-- What messages say, once for each owner. A body goes with the last message that has it.
CREATE TABLE bodies (
	id     INTEGER PRIMARY KEY,
	-- A digest of the agent, account and user, the parts and their images.
	digest BLOB NOT NULL UNIQUE,
	-- JSON: a list of parts, without the data of their images.
	parts  TEXT NOT NULL
) STRICT;

-- The data of a body's images, in pieces.
CREATE TABLE images (
	body  INTEGER NOT NULL REFERENCES bodies ON DELETE CASCADE,
	-- Which of the body's images, from zero.
	image INTEGER NOT NULL,
	-- Where the piece starts in an image of this size.
	start INTEGER NOT NULL,
	size  INTEGER NOT NULL,
	data  BLOB NOT NULL,
	PRIMARY KEY (body, image, start)
) STRICT;

CREATE TABLE messages (
	session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
	seq        INTEGER NOT NULL,
	at         INTEGER NOT NULL,
	role       TEXT NOT NULL,
	-- The ref of the model that wrote it, if one did.
	model      TEXT NOT NULL,
	body       INTEGER NOT NULL REFERENCES bodies,
	-- The rest is for resent conversations.
	-- At a fork, the seq of the message that this one follows. Elsewhere it is zero.
	follows    INTEGER NOT NULL,
	-- A digest of this message alone, as its client has it. Older formats kept none.
	digest     TEXT NOT NULL,
	-- On an answer that was given here or holds tool runs, the digest of the client's history through it.
	-- On an input, the digest of its request, if tools ran or the answer before it came from elsewhere.
	head       TEXT NOT NULL,
	-- Set on an answer that holds tool runs which its client lacks.
	tool_runs  INTEGER NOT NULL,
	PRIMARY KEY (session_id, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX messages_by_body ON messages (body);
CREATE INDEX messages_by_head ON messages (head) WHERE head <> '';
CREATE INDEX answers_by_digest ON messages (digest, at) WHERE digest <> '' AND model <> '';

CREATE TRIGGER drop_unused_body AFTER DELETE ON messages
WHEN NOT EXISTS (SELECT 1 FROM messages WHERE body = old.body)
BEGIN
	DELETE FROM bodies WHERE id = old.body;
END;

-- A resent conversation's binding now says which history its CLI holds. That is
-- known of one that holds every message and no more.
UPDATE sessions SET state = json_set(state, '$.bindings', json((
	SELECT json_group_object(binding.key, json(iif(
		binding.value ->> 'cursor' = last_seq AND binding.value ->> 'head' IS NULL
			AND binding.value ->> 'sent' IS NULL AND binding.value ->> 'unanswered' IS NULL,
		json_set(binding.value, '$.head', head), binding.value)))
	FROM json_each(sessions.state, '$.bindings') AS binding
))) WHERE key = '' AND head <> '' AND state ->> 'bindings' IS NOT NULL AND state ->> '$.lastTurn.unfinished' IS NULL;

-- Set once a resent conversation has gone on without this session, which is then removed ahead of it.
ALTER TABLE cli_sessions ADD COLUMN retired INTEGER NOT NULL DEFAULT 0;
-- Stands for the pinch that last ran a process on it.
ALTER TABLE cli_sessions ADD COLUMN holder INTEGER NOT NULL DEFAULT 0;
DROP INDEX cli_sessions_by_session;
CREATE INDEX cli_sessions_by_session ON cli_sessions (session_id, retired);

UPDATE cli_sessions SET retired = 1, remove_after = (unixepoch() + 3600) * 1000 WHERE EXISTS (
	SELECT 1 FROM sessions WHERE sessions.id = cli_sessions.session_id AND sessions.key = ''
	AND NOT EXISTS (SELECT 1 FROM json_each(sessions.state, '$.bindings') WHERE value ->> 'sessionId' = cli_sessions.id)
);

-- Only a rewrite makes an older file one that shrinks by itself.
INSERT INTO rewrite_due SELECT 0 FROM pragma_auto_vacuum WHERE auto_vacuum = 0;
