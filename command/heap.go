package command

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// largeHeap is far above what one owner's turns need, and is reached by
	// hundreds of open streams or by very large requests.
	largeHeap = 48 << 20
	// These are the percentages by which a heap grows between collections.
	usualGrowth, largeHeapGrowth = 100, 40
)

// paceHeap has a large heap collected sooner. It runs again after each
// collection, until ctx ends. A memory limit would do the same, but spends half
// the processor once live data passes it.
func paceHeap(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	growth := usualGrowth
	if samples[0].Value.Uint64()+samples[1].Value.Uint64() > largeHeap && ctx.Err() == nil {
		growth = largeHeapGrowth
	}
	debug.SetGCPercent(growth)
	if ctx.Err() == nil {
		runtime.AddCleanup(new(*int), paceHeap, ctx)
	}
}
