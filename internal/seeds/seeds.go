// Package seeds gives property tests their seeds: some that never change, so that
// a fault once found stays found, and a fresh one, so that each run tries something new.
package seeds

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
)

var chosen = flag.Uint64("seed", 0, "run property tests with this seed in place of a fresh one")

// Run runs a property as parallel subtests, under the seeds from 0 up to fixed
// and one fresh seed. Each subtest's name holds its seed, which -seed repeats.
func Run(t *testing.T, fixed uint64, property Property) {
	fresh := cmp.Or(*chosen, fixed+rand.Uint64N(1<<40))
	t.Logf("the fresh seed is %d; repeat it with -args -seed=%[1]d", fresh)
	run(t, fixed, fresh, property)
}

// RunFixed is [Run] with a fresh seed only if -seed gives one. It is for a property of
// another maker's program, where a new case may show only a quirk of theirs.
func RunFixed(t *testing.T, fixed uint64, property Property) { run(t, fixed, *chosen, property) }

// A Property is a test that draws its case from random.
type Property func(t *testing.T, random *rand.Rand, seed uint64)

func run(t *testing.T, fixed, fresh uint64, property Property) {
	runWith := func(seed uint64) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			property(t, rand.New(rand.NewPCG(seed, 1)), seed)
		})
	}
	for seed := range fixed {
		runWith(seed)
	}
	if fresh != 0 {
		runWith(fresh)
	}
}
