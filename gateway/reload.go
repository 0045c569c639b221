package gateway

import (
	"context"
	"errors"
	"maps"
	"os"
	"time"
)

// pollTime is how often the config's files are looked at. Unlike a notification,
// looking also follows links, renames and files that do not exist yet.
const pollTime = 500 * time.Millisecond

// Reload reads the config again, for later requests. After an error, which it
// logs, the old one stays. The address to listen on never changes.
func (s *Server) Reload() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if err := s.reload(); err != nil {
		s.configError.Store(new(err.Error()))
		s.meters.reload("failed")
		s.log.Error("the config was not reloaded; the old one stays", "error", err)
		return err
	}
	s.configError.Store(nil)
	s.meters.reload("success")
	s.log.Info("config reloaded")
	s.engine.Warm()
	return nil
}

func (s *Server) reload() error {
	if s.options.Load == nil {
		return errors.New("this gateway was given no way to load its config")
	}
	cfg, err := s.options.Load()
	if s.unreadable.Store(err != nil); err != nil {
		return err
	}
	access, err := s.accessFor(cfg)
	if err != nil {
		return err
	}
	old := s.engine.Config().Gateway
	if err := s.engine.Reload(cfg); err != nil {
		return err
	}
	s.access.Store(access)
	if cfg.Gateway.Host != old.Host || cfg.Gateway.Port != old.Port {
		s.log.Warn("a new gateway.bind or gateway.port takes a restart")
	}
	return nil
}

// A stamp tells a file's versions apart.
type stamp struct{ modified, size int64 }

func (s *Server) stamps() map[string]stamp {
	cfg := s.engine.Config()
	stamps := map[string]stamp{}
	for _, path := range append([]string{TokenPath(cfg)}, cfg.Files...) {
		if info, err := os.Stat(path); err == nil {
			stamps[path] = stamp{info.ModTime().UnixNano(), info.Size()}
		}
	}
	return stamps
}

// watchConfig reloads once a change has held still for a whole interval. An
// editor empties a file before it writes it, and an empty config is a valid one.
func (s *Server) watchConfig(ctx context.Context, loaded map[string]stamp) {
	const retryPolls = 10
	ticker := time.NewTicker(pollTime)
	defer ticker.Stop()
	for polls, previous := 1, loaded; ; polls++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := s.stamps()
		// The stamps miss a change made during start-up, and one that mends a bad
		// config in a file that the good one never read.
		blind := polls == 1 || polls%retryPolls == 0 && s.unreadable.Load()
		if maps.Equal(now, previous) && (!maps.Equal(now, loaded) || blind && s.outdated()) {
			loaded = now
			_ = s.Reload() // It logs its error.
		}
		previous = now
	}
}

// outdated reports whether a config can be read that the last load did not give.
func (s *Server) outdated() bool {
	cfg, err := s.options.Load()
	return err == nil && (s.unreadable.Load() || cfg.Digest() != s.engine.Config().Digest() || !maps.Equal(cfg.Env, s.engine.Config().Env))
}
