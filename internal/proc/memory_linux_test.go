package proc

import (
	"bufio"
	"fmt"
	"os"
	"testing"
)

func TestMemoryCountsEachChildsWholeTree(t *testing.T) {
	const held = 8_000_000
	// The shell holds a variable of that size, says so, and waits on the child's stdin.
	holder := fmt.Sprintf(`sh -c 'text=$(head -c %d /dev/zero | tr "\0" x); echo ready; read -r _ <&3'`, held)
	s := NewSupervisor(t.TempDir())
	pids := map[string]int{}
	var children []int
	for name, script := range map[string]string{
		"alone":    "echo ready",
		"a child":  "env -i setsid -w " + holder,
		"orphaned": "(env -i " + holder + " &)",
		"a daemon": "(setsid " + holder + " &)",
	} {
		p, err := start(s, "exec 3<&0; "+script+"; read -r _")
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		if _, err := bufio.NewReader(p).ReadString('\n'); err != nil {
			t.Fatal(name, err)
		}
		pids[name], children = p.PID(), append(children, p.PID())
	}
	memory := Memory(children)
	for name, pid := range pids {
		if memory[pid] == 0 || memory[pid] >= held == (name == "alone") {
			t.Errorf("%s: %d bytes", name, memory[pid])
		}
	}
	if _, counted := memory[os.Getpid()]; counted || OwnMemory() == 0 {
		t.Errorf("the children have %v, and this process %d", memory, OwnMemory())
	}
}

func BenchmarkMemoryOfAHundredChildren(b *testing.B) {
	s := NewSupervisor(b.TempDir())
	var children []int
	for range 100 {
		p, err := start(s, "read -r _")
		if err != nil {
			b.Fatal(err)
		}
		defer p.Close()
		children = append(children, p.PID())
	}
	for b.Loop() {
		Memory(children)
	}
}
