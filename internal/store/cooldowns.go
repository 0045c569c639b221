package store

import (
	"database/sql"
	"time"

	"example.com/pinch/plugin"
)

// AllModels is the model of a cooldown that covers a whole credential.
const AllModels = "*"

// A Cooldown keeps turns away from a model or a credential. It stays on record
// after it has run out, to count strikes, until a turn succeeds there.
type Cooldown struct {
	Credential string
	Model      string
	Until      time.Time
	Strikes    int
	Reason     plugin.Reason
	Message    string
	Hint       string
}

// Cooldown returns the longest cooldown on record that covers a model, or nil.
func (s *Store) Cooldown(credential, model string) (found *Cooldown, err error) {
	err = s.read(func(rows *sql.Rows) error {
		c := Cooldown{Credential: credential}
		err := rows.Scan(&c.Model, millis{&c.Until}, &c.Strikes, &c.Reason, &c.Message, &c.Hint)
		if found == nil || c.Until.After(found.Until) {
			found = &c
		}
		return err
	}, `SELECT model, until, strikes, reason, message, hint FROM cooldowns WHERE credential = ? AND (model = ? OR model = '*')`, credential, model)
	return found, err
}

// SetCooldown records a cooldown.
func (s *Store) SetCooldown(c Cooldown) error {
	return s.write(unsynced, func(t *tx) {
		t.exec(`REPLACE INTO cooldowns VALUES (?, ?, ?, ?, ?, ?, ?)`,
			c.Credential, c.Model, c.Until.UnixMilli(), c.Strikes, string(c.Reason), c.Message, c.Hint)
	})
}

// ClearCooldown forgets every cooldown that covers a model.
func (s *Store) ClearCooldown(credential, model string) error {
	return s.write(unsynced, func(t *tx) {
		t.exec(`DELETE FROM cooldowns WHERE credential = ? AND model IN (?, '*')`, credential, model)
	})
}
