package gatewayapi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

const inputsName = "gateway.inputs.json"

// Inputs names the files and secrets that supplied something to a gateway's
// config; see [config.Config.Inputs]. A config still loads while an editor has
// one of them empty, but would send turns to a model that its owner did not choose.
type Inputs []string

// InputsOf returns a config's inputs, or an error if it lacks one of those that
// are required and that it still refers to.
func InputsOf(ctx context.Context, cfg *config.Config, required Inputs) (Inputs, error) {
	problems := cfg.Inputs(ctx)
	for _, name := range required {
		if problem := problems[name]; problem != nil {
			return nil, fmt.Errorf("%w\nhint: the running gateway keeps what was there; put it back, or restart the gateway to do without it", problem)
		}
	}
	var inputs Inputs
	for name, problem := range problems {
		if problem == nil {
			inputs = append(inputs, name)
		}
	}
	slices.Sort(inputs)
	return inputs, nil
}

// Publish leaves the list for [CheckInputs]. It is a file, so that it can be
// read while the gateway is suspended.
func (i Inputs) Publish(stateDir string) error {
	data, err := plugin.EncodeJSON(i)
	if err != nil {
		return err
	}
	return textfile.Replace(filepath.Join(stateDir, inputsName), data)
}

// CheckInputs returns an error if a gateway runs in a config's state folder, and
// the config lacks one of that gateway's inputs.
func CheckInputs(ctx context.Context, cfg *config.Config) error {
	if _, err := ReadRecord(cfg.StateDir); err != nil {
		return nil
	}
	data, err := os.ReadFile(filepath.Join(cfg.StateDir, inputsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var required Inputs
	if err := plugin.DecodeJSON(data, &required); err != nil {
		return fmt.Errorf("cannot read %s: %w\nhint: restart the gateway", inputsName, err)
	}
	_, err = InputsOf(ctx, cfg, required)
	return err
}
