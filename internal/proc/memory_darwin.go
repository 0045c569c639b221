package proc

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func processTable() map[int]relative {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := map[int]relative{}
	for _, process := range processes {
		table[int(process.Proc.P_pid)] = relative{parent: int(process.Eproc.Ppid), leader: int(process.Eproc.Pgid)}
	}
	return table
}

// markFinder finds nothing: a descendant that has left its parent and its group is not counted.
func markFinder([]int) func(pid int) int { return func(int) int { return 0 } }

// privateMemory is the physical footprint, which Activity Monitor shows as Memory.
// It makes the system call behind proc_pid_rusage, since libproc would need cgo.
func privateMemory(pid int) int64 {
	const callPIDRusage, rusageInfoV0 = 9, 0
	// This is rusage_info_v0 in sys/resource.h.
	var usage struct {
		_         [16]byte
		_         [7]uint64
		footprint uint64
		_         [2]uint64
	}
	_, _, errno := syscall.Syscall6(syscall.SYS_PROC_INFO, callPIDRusage, uintptr(pid), rusageInfoV0, 0, uintptr(unsafe.Pointer(&usage)), 0)
	if errno != 0 {
		return 0
	}
	return int64(usage.footprint)
}
