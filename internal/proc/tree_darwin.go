package proc

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func widen(*os.File) {}

func pipeNames(...*os.File) []string { return nil }

func birth(pid int) uint64 {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0
	}
	return uint64(info.Proc.P_starttime.Nano())
}

// members returns the process group, as a negative id. A descendant that
// leaves the group is its CLI's to end.
func (t *tree) members() []int {
	if t.orphaned && birth(t.leader) != t.born || syscall.Kill(-t.leader, 0) != nil {
		return nil
	}
	return []int{-t.leader}
}

// frozen looks at the leader's group, since a launcher may stand between it and the CLI itself.
func (t *tree) frozen() bool {
	const stopped = 4 // SSTOP in sys/proc.h
	group, _ := unix.SysctlKinfoProcSlice("kern.proc.pgrp", t.leader)
	for _, member := range group {
		if member.Proc.P_stat == stopped {
			return true
		}
	}
	return false
}
