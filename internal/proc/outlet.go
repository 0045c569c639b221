package proc

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// pipeCapacity is the most that a pipe can hold on the systems we run on.
const pipeCapacity = 1 << 20

// An outlet reads a child's pipe. It ends with the child even if a process that
// escaped from its tree still holds the other end.
type outlet struct {
	file      *os.File
	abandoned atomic.Bool
	drained   int
}

// drain makes reads return what the pipe holds now, and then io.EOF.
func (o *outlet) drain() { _ = o.file.SetReadDeadline(time.Now()) }

// abandon makes reads return io.EOF.
func (o *outlet) abandon() {
	o.abandoned.Store(true)
	o.drain()
}

func (o *outlet) Read(b []byte) (int, error) {
	n, err := o.file.Read(b)
	if err == nil {
		return n, nil
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) || o.abandoned.Load() || o.drained >= pipeCapacity {
		return 0, io.EOF
	}
	// The descriptor is non-blocking, so this takes only what is already there.
	if raw, err := o.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), b) })
	}
	if n <= 0 {
		return 0, io.EOF
	}
	o.drained += n
	return n, nil
}
