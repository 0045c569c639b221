package command

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

const modulePath = "example.com/pinch"

// release is set only by the linker, in scripts/dist.
var release string

// version is the release's, or else what the Go tool recorded for pinch's module:
// a tag, or a date and a commit. In a custom build that module is a dependency.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == modulePath && module.Version != "" && module.Version != "(devel)" {
				return module.Version
			}
		}
	}
	return "devel"
}

func (a *app) versionCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if a.json {
				return a.printJSON(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform})
			}
			return a.println("pinch " + version() + " (" + runtime.Version() + ", " + platform + ")")
		},
	})
}
