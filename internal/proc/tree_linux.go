package proc

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}

// widen enlarges a pipe if the system allows. It avoids Fd, which would turn deadlines off.
func widen(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, pipeCapacity) })
	}
}

// pipeNames returns the pipes as /proc names them.
func pipeNames(files ...*os.File) []string {
	var names []string
	for _, file := range files {
		if info, err := file.Stat(); err == nil {
			names = append(names, fmt.Sprintf("pipe:[%d]", info.Sys().(*syscall.Stat_t).Ino))
		}
	}
	return names
}

type status struct {
	parent, session int
	born            uint64
	dead, stopped   bool
}

func readStatus(pid int) (status, bool) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name, in brackets, may hold anything.
	fields := bytes.Fields(data[bytes.LastIndexByte(data, ')')+1:])
	if err != nil || len(fields) < 20 {
		return status{}, false
	}
	var s status
	s.dead = fields[0][0] == 'Z' || fields[0][0] == 'X'
	s.stopped = fields[0][0] == 'T'
	s.parent, _ = strconv.Atoi(string(fields[1]))
	s.session, _ = strconv.Atoi(string(fields[3]))
	s.born, _ = strconv.ParseUint(string(fields[19]), 10, 64)
	return s, true
}

func birth(pid int) uint64 {
	s, _ := readStatus(pid)
	return s.born
}

// members lists the living processes of the tree.
func (t *tree) members() []int {
	if t.born == 0 {
		// Without /proc, the process group is all that can be found.
		return t.group()
	}
	younger := t.youngerProcesses()
	if t.seen == nil {
		t.seen = map[int]uint64{}
	}
	var members []int
	for pid, s := range younger {
		if t.seen[pid] == s.born || t.claims(pid, s) {
			members = append(members, pid)
			delete(younger, pid)
		}
	}
	for i := 0; i < len(members); i++ {
		t.seen[members[i]] = birth(members[i])
		for pid, s := range younger {
			if s.parent == members[i] {
				members = append(members, pid)
				delete(younger, pid)
			}
		}
	}
	return members
}

// frozen looks at the leader's session, since a launcher may stand between it and the
// CLI itself. The CLIs give the commands that they run sessions of their own.
func (t *tree) frozen() bool {
	for _, s := range t.youngerProcesses() {
		if s.stopped && s.session == t.leader {
			return true
		}
	}
	return false
}

func (t *tree) group() []int {
	if t.orphaned || syscall.Kill(-t.leader, 0) != nil {
		return nil
	}
	return []int{-t.leader}
}

// youngerProcesses returns those that started no earlier than the leader.
func (t *tree) youngerProcesses() map[int]status { return processesSince(t.born, t.lowestYoungerID()) }

// processesSince returns the other living processes from a start time and an id on.
func processesSince(born uint64, lowest int) map[int]status {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	younger := map[int]status{}
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && pid >= lowest && pid != os.Getpid() {
			if s, ok := readStatus(pid); ok && !s.dead && s.born >= born {
				younger[pid] = s
			}
		}
	}
	return younger
}

// lowestYoungerID saves a short turn from reading every process: ids only rise
// until they wrap, and do not go all the way round in a few seconds.
func (t *tree) lowestYoungerID() int {
	data, _ := os.ReadFile("/proc/loadavg")
	newest, _ := strconv.Atoi(string(bytes.TrimSpace(data[bytes.LastIndexByte(data, ' ')+1:])))
	if newest >= t.leader && time.Since(t.started) < 5*time.Second {
		return t.leader
	}
	return 0
}

// claims reports whether a process is the leader, shares its session, carries
// its mark or writes to its pipes.
func (t *tree) claims(pid int, s status) bool {
	if !t.orphaned && (pid == t.leader && s.born == t.born || pid != t.leader && s.session == t.leader) {
		return true
	}
	dir := "/proc/" + strconv.Itoa(pid)
	for _, fd := range []string{"/fd/1", "/fd/2"} {
		// Another child of ours holds copies of our files until it has started.
		if target, err := os.Readlink(dir + fd); err == nil && slices.Contains(t.pipes, target) && s.parent != os.Getpid() {
			return true
		}
	}
	environment, _ := os.ReadFile(dir + "/environ")
	return bytes.Contains(environment, []byte(markVariable+"="+t.mark+"\x00"))
}
