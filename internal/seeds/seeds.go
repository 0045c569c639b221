// Package seeds gives property tests their seeds: some that never change, so that
// a fault once found stays found, and a fresh one, so that each run tries something new.
package seeds

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
)

var chosen = flag.Uint64("seed", 0, "run property tests with this seed in place of a fresh one")

// Run runs a property as parallel subtests, under the seeds from 0 up to fixed
// and one fresh seed. Each subtest's name holds its seed, which -seed repeats.
func Run(t *testing.T, fixed uint64, property func(t *testing.T, random *rand.Rand, seed uint64)) {
	fresh := *chosen
	if fresh == 0 {
		fresh = fixed + rand.Uint64N(1<<40)
	}
	t.Logf("the fresh seed is %d; repeat it with -args -seed=%[1]d", fresh)
	run := func(seed uint64) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			property(t, rand.New(rand.NewPCG(seed, 1)), seed)
		})
	}
	for seed := range fixed {
		run(seed)
	}
	run(fresh)
}
