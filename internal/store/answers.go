package store

import (
	"database/sql"
	"time"
)

// A CLIAnswer is something that a CLI said of itself, such as its version.
type CLIAnswer struct {
	Question string
	// Stamp is a digest of what the answer depends on.
	Stamp  string
	Answer string
	At     time.Time
}

// CLIAnswer returns the last answer to a question. Its Stamp is empty if there is none.
func (s *Store) CLIAnswer(question string) (CLIAnswer, error) {
	found := CLIAnswer{Question: question}
	err := s.read(func(rows *sql.Rows) error { return rows.Scan(&found.Stamp, &found.Answer, millis{&found.At}) },
		`SELECT stamp, answer, at FROM cli_answers WHERE question = ?`, question)
	return found, err
}

// SetCLIAnswer records an answer in place of the last.
func (s *Store) SetCLIAnswer(a CLIAnswer) error {
	return s.write(unsynced, func(t *tx) {
		t.exec(`REPLACE INTO cli_answers VALUES (?, ?, ?, ?)`, a.Question, a.Stamp, a.Answer, a.At.UnixMilli())
	})
}
