package lookpath

import (
	"errors"
	"os"
	"testing"
)

func TestFindTakesOnlyExecutableFilesInAbsoluteFolders(t *testing.T) {
	folder, plain, program := t.TempDir(), t.TempDir(), t.TempDir()
	if err := errors.Join(os.Mkdir(folder+"/tool", 0o700), os.WriteFile(plain+"/tool", nil, 0o600), os.WriteFile(program+"/tool", nil, 0o700)); err != nil {
		t.Fatal(err)
	}
	t.Chdir(program)
	others := ":.:" + folder + ":" + plain
	if got := Find("tool", others); got != "" {
		t.Errorf("got %q", got)
	}
	if got := Find("tool", others+":"+program); got != program+"/tool" {
		t.Errorf("got %q", got)
	}
}
