package proc

import "os"

// A relative is a running process, as far as it tells which tree it is in.
type relative struct {
	parent int
	// leader leads its session or, on macOS, its process group.
	leader int
}

// Memory returns the private memory, in bytes, of the tree of each child, by the
// child's id. A child that has ended is left out. One call reads the process table
// once, however many children it is given.
func Memory(children []int) map[int]int64 {
	if len(children) == 0 {
		return nil
	}
	table := processTable()
	// owners maps a process to the child whose tree it is in, or to 0.
	owners := map[int]int{}
	for _, pid := range children {
		if _, running := table[pid]; running {
			owners[pid] = pid
		}
	}
	markedBy := markFinder(children)
	var ownerOf func(pid int) int
	ownerOf = func(pid int) int {
		process, running := table[pid]
		if owner, known := owners[pid]; known || !running {
			return owner
		}
		// The table is not read in one instant, so reused ids could form a circle.
		owners[pid] = 0
		owner := ownerOf(process.parent)
		if owner == 0 && owners[process.leader] == process.leader {
			owner = process.leader
		}
		if owner == 0 {
			owner = markedBy(pid)
		}
		owners[pid] = owner
		return owner
	}
	bytes := map[int]int64{}
	for pid := range table {
		if owner := ownerOf(pid); owner != 0 {
			bytes[owner] += privateMemory(pid)
		}
	}
	return bytes
}

// OwnMemory returns the private memory of this process, without its children.
func OwnMemory() int64 { return privateMemory(os.Getpid()) }
