//go:build e2e

package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

// These are what e2e/installs makes.
const (
	releaseDeb     = "pinch_1.2.3~test_" + runtime.GOARCH + ".deb"
	releaseArchive = "pinch_1.2.3-test_linux_" + runtime.GOARCH
)

func installed(elem ...string) string { return repoPath("bin", "installs", filepath.Join(elem...)) }

func (w *world) output(program string, args ...string) string {
	w.t.Helper()
	return w.start(w.command(program, args...)).wait().expect(0).stdout
}

// unpackDeb and unpackArchive return the folder that holds bin and share.
func unpackDeb(w *world) string {
	w.output("dpkg-deb", "--extract", installed("dist", releaseDeb), "root")
	return filepath.Join(w.home, "root/usr")
}

func unpackArchive(w *world) string {
	w.output("tar", "-xzf", installed("dist", releaseArchive+".tar.gz"))
	return filepath.Join(w.home, releaseArchive)
}

func TestEachInstallRunsATurnOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	copied := func(path string) func(*world) string {
		return func(w *world) string {
			w.output("cp", installed(path), "program")
			return filepath.Join(w.home, "program")
		}
	}
	for name, install := range map[string]func(*world) string{
		"deb":     func(w *world) string { return unpackDeb(w) + "/bin/pinch" },
		"archive": func(w *world) string { return unpackArchive(w) + "/bin/pinch" },
		"clone":   copied("cloned/pinch"),
		"library": copied("consumer"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			server := w.connect(claudeCLI)
			if got := w.output(install(w), "agent", "-m", "Are you installed?"); got != modeltest.DefaultText+"\n" {
				t.Errorf("the answer is %q", got)
			}
			assertSeen(t, server.Last(), 1, "Are you installed?")
		})
	}
}

func TestInstalledReleaseIsWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sums := w.output("sh", "-c", `cd "$0" && sha256sum --check SHA256SUMS`, installed("dist"))
	if strings.Count(sums, ": OK") != 2 {
		t.Errorf("want two checksums, got:\n%s", sums)
	}
	for prefix, zsh := range map[string]string{unpackDeb(w): "vendor-completions", unpackArchive(w): "site-functions"} {
		program := filepath.Join(prefix, "bin/pinch")
		if got := w.output(program, "--version"); got != "pinch version v1.2.3-test\n" {
			t.Errorf("the version is %q", got)
		}
		binary, err := elf.Open(program)
		w.must(err)
		if binary.Section(".interp") != nil || binary.Section(".symtab") != nil {
			t.Errorf("%s is not static and stripped", program)
		}
		w.must(binary.Close())
		for path, want := range map[string]string{
			"doc/pinch/copyright":                  "MIT License",
			"bash-completion/completions/pinch":    w.output(program, "completion", "bash"),
			"zsh/" + zsh + "/_pinch":               w.output(program, "completion", "zsh"),
			"fish/vendor_completions.d/pinch.fish": w.output(program, "completion", "fish"),
		} {
			if text, err := os.ReadFile(filepath.Join(prefix, "share", path)); !strings.Contains(string(text), want) {
				t.Errorf("%s holds %.80q (%v), want %.80q", path, text, err, want)
			}
		}
		manual := w.output("gzip", "-dc", filepath.Join(prefix, "share/man/man1/pinch-gateway-run.1.gz"))
		if slices.ContainsFunc([]string{"v1.2.3-test", "--port", "SIGHUP"}, func(text string) bool { return !strings.Contains(manual, text) }) {
			t.Errorf("the man page is:\n%s", manual)
		}
	}
}
