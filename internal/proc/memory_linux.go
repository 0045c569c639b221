package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync"
)

// processTable returns the processes that started no earlier than this one, as all its descendants did.
func processTable() map[int]relative {
	table := map[int]relative{}
	for pid, s := range processesSince(birth(os.Getpid()), 0) {
		table[pid] = relative{parent: s.parent, leader: s.session}
	}
	return table
}

// markFinder returns a function that names the child whose mark a process carries, or
// 0. It finds a daemon, which has left both its parent and its session.
func markFinder(children []int) func(pid int) int {
	byMark := sync.OnceValue(func() map[string]int {
		byMark := map[string]int{}
		for _, child := range children {
			byMark[markOf(child)] = child
		}
		return byMark
	})
	return func(pid int) int {
		if mark := markOf(pid); mark != "" {
			return byMark()[mark]
		}
		return 0
	}
}

func markOf(pid int) string {
	environment, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	for variable := range bytes.SplitSeq(environment, []byte{0}) {
		if mark, found := bytes.CutPrefix(variable, []byte(markVariable+"=")); found {
			return string(mark)
		}
	}
	return ""
}

// privateMemory is the resident memory that no file backs. The kernel keeps count of
// it, whereas smaps_rollup walks every page and holds up the process meanwhile.
func privateMemory(pid int) int64 {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/statm")
	var size, resident, shared int64
	if _, err := fmt.Sscan(string(data), &size, &resident, &shared); err != nil {
		return 0
	}
	return (resident - shared) * int64(os.Getpagesize())
}
