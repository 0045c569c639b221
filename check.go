package pinch

import (
	"errors"
	"slices"

	"example.com/pinch/config"
)

// Check returns the faults in the agents' model refs: those that name no
// backend, or a provider that pinch cannot speak to. They do not stop an engine,
// whose chain moves on to the next model. Check touches no file.
func (e *Engine) Check() []*config.Error {
	s := e.setup.Load()
	var faults []*config.Error
	for _, agent := range s.cfg.Agents {
		for _, name := range slices.Concat([]string{agent.Primary}, agent.Fallbacks, []string{agent.Compaction.Model}) {
			if name == "" {
				continue
			}
			r, err := s.resolve(agent, name)
			if err == nil {
				err = s.serving(agent, r).unusable
			}
			// An unset variable is no fault of the file's; Config.Warnings has those.
			if err == nil || errors.As(err, new(*config.Error)) {
				continue
			}
			fault := s.cfg.RefErrorf(name, "%v", err)
			if !slices.ContainsFunc(faults, func(known *config.Error) bool { return *known == *fault }) {
				faults = append(faults, fault)
			}
		}
	}
	return faults
}
