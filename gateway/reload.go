package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/gatewayapi"
)

const (
	// pollTime is how often the config's files are looked at. Unlike a notification,
	// looking also follows links, renames and files that do not exist yet.
	pollTime = 500 * time.Millisecond
	// retryPolls is how many polls pass between tries of a config that did not load.
	retryPolls = 10
)

// Reload reads the config again, for later requests. After an error, which it
// logs, the old one stays. It is an error if the config's file, .env or a secret's
// file has become empty or has gone. The address to listen on never changes.
func (s *Server) Reload() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	old := s.engine.Config()
	var err error
	if panicked := catchPanic(s.log, "the reload", func() { err = s.replaceConfig() }); panicked != nil {
		err = panicked
	}
	if err != nil {
		_ = catchPanic(s.log, "the return to the old config", func() { s.keepConfig(old) })
		s.configError.Store(new(err.Error()))
		s.meters.reload("failed")
		s.log.Error("the config was not reloaded; the old one stays", "error", err)
		return err
	}
	s.configError.Store(nil)
	s.meters.reload("success")
	s.log.Info("config reloaded")
	return nil
}

func (s *Server) replaceConfig() error {
	s.loadFailed = true
	cfg, inputs, err := s.load()
	if err != nil {
		return err
	}
	s.loadFailed = false
	access, err := s.accessFor(cfg)
	if err != nil {
		return err
	}
	old := s.engine.Config().Gateway
	if err := s.engine.Reload(cfg); err != nil {
		return err
	}
	s.engine.Warm()
	s.setAccess(access)
	s.setInputs(inputs)
	if cfg.Gateway.Host != old.Host || cfg.Gateway.Port != old.Port {
		s.log.Warn("a new gateway.bind or gateway.port takes a restart")
	}
	return nil
}

// load reads the config, and refuses one that has lost an input of the config in use.
func (s *Server) load() (*config.Config, gatewayapi.Inputs, error) {
	if s.options.Load == nil {
		return nil, nil, errors.New("this gateway was given no way to load its config")
	}
	cfg, err := s.options.Load()
	if err != nil {
		return nil, nil, err
	}
	inputs, err := gatewayapi.InputsOf(context.Background(), cfg, s.inputs)
	return cfg, inputs, err
}

// keepConfig undoes a failed reload. It still takes up the token's file, so that
// a token can be revoked while the config is broken.
func (s *Server) keepConfig(old *config.Config) {
	var restoreErr error
	if s.engine.Config() != old {
		restoreErr = s.engine.Reload(old)
	}
	access, err := s.accessFor(old)
	if err == nil {
		s.setAccess(access)
	}
	if err := cmp.Or(restoreErr, err); err != nil {
		s.log.Error("the old config has a fault too", "error", err)
	}
}

func (s *Server) setInputs(inputs gatewayapi.Inputs) {
	if s.published && !slices.Equal(inputs, s.inputs) {
		if err := inputs.Publish(s.engine.Config().StateDir); err != nil {
			s.log.Warn("cannot record which files the config came from", "error", err)
		}
	}
	s.inputs = inputs
}

// publishInputs lets commands see the inputs, now and after each reload.
func (s *Server) publishInputs() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.published = true
	return s.inputs.Publish(s.engine.Config().StateDir)
}

// A stamp tells a file's versions apart.
type stamp struct{ modified, size int64 }

func (s *Server) stamps() map[string]stamp {
	cfg := s.engine.Config()
	stamps := map[string]stamp{}
	for _, path := range append([]string{gatewayapi.TokenPath(cfg)}, cfg.Files...) {
		if info, err := os.Stat(path); err == nil {
			stamps[path] = stamp{info.ModTime().UnixNano(), info.Size()}
		}
	}
	return stamps
}

// watchConfig reloads once a change has held still for a whole interval, so that
// a file is not read while it is being saved.
func (s *Server) watchConfig(ctx context.Context, loaded map[string]stamp) {
	ticker := time.NewTicker(pollTime)
	defer ticker.Stop()
	previous := loaded
	for polls := 1; ; polls++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := s.stamps()
		still := maps.Equal(now, previous)
		previous = now
		if still && (!maps.Equal(now, loaded) || s.hasUnstampedChange(polls)) {
			loaded = now
			_ = s.Reload() // It logs its error.
		}
	}
}

// hasUnstampedChange looks, now and then, for the changes that the stamps miss:
// one made during start-up, and one that mends a bad config in a file that the
// good one never read.
func (s *Server) hasUnstampedChange(polls int) (changed bool) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if due := polls == 1 || s.loadFailed && polls%retryPolls == 0; !due {
		return false
	}
	// After a panic the watcher goes on, since the next change may mend its cause.
	_ = catchPanic(s.log, "the look at the config", func() {
		cfg, _, err := s.load()
		if err != nil {
			changed = !s.loadFailed
			return
		}
		inUse := s.engine.Config()
		changed = s.loadFailed || cfg.Digest() != inUse.Digest() || !maps.Equal(cfg.Env, inUse.Env)
	})
	return changed
}
