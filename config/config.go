// Package config loads pinch's JSON5 configuration, which may be an OpenClaw
// file. Call [Load], or [Parse] for text, and give the result to pinch.New.
//
// Settings are made in the text, whose keys docs/configuration.md describes.
package config

import internal "example.com/pinch/internal/config"

// A Config is a loaded configuration. It does not change, so engines may share
// one. An engine finds its environment here and nowhere else.
//
// A program may read these, and must write none:
//
//	Path       string   // the config file, whether or not it exists
//	StateDir   string   // the folder of the store, and of all else that pinch keeps
//	Ignored    []string // the key paths of things that pinch does not do
//	Warnings() []string // what loaded, but will not work as written
//
// Its other fields and methods are pinch's own, and may change in any release.
type Config = internal.Config

// An Error is a fault in the configuration, which its owner must mend. It never
// quotes a secret. Each field but Problem is zero if it is not known.
//
//	File         string
//	Line, Column int    // from 1
//	Key          string // a key path, such as agents.list[0].model
//	Problem      string // what is wrong and what to do
type Error = internal.Error

// A Source says where a configuration comes from.
type Source struct {
	// Path is the config file. Empty means $PINCH_CONFIG, else pinch.json5 in
	// the state folder, which need not exist.
	Path string
	// StateDir is the state folder. Empty means $PINCH_HOME, else ~/.pinch.
	StateDir string
	// Environ is the environment, as from os.Environ. The process's own is
	// never read.
	Environ []string
}

// Load reads a configuration. It writes nothing and starts nothing, and any
// error is an [*Error].
func Load(source Source) (*Config, error) {
	return internal.Load(internal.Source(source))
}

// Parse is [Load] with text in place of the config file's content.
func Parse(text []byte, source Source) (*Config, error) {
	return internal.Parse(text, internal.Source(source))
}
