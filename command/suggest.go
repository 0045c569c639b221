package command

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/pinch/internal/spelling"
)

// unknownCommand explains a word that is none of a group's commands. It may be
// a command further down, or a slip.
func unknownCommand(group *cobra.Command, word string) error {
	var meant []string
	for _, cmd := range descendants(group) {
		if cmd.Name() == word {
			meant = append(meant, strings.TrimPrefix(cmd.CommandPath(), group.CommandPath()+" "))
		}
	}
	if len(meant) == 0 {
		meant = group.SuggestionsFor(word)
	}
	return fmt.Errorf("unknown command %q%s", word, spelling.DidYouMean(strings.Join(meant, " or ")))
}

func descendants(group *cobra.Command) (all []*cobra.Command) {
	for _, cmd := range group.Commands() {
		all = append(append(all, cmd), descendants(cmd)...)
	}
	return all
}

// explainFlagError adds what an unknown flag was probably meant to be: one that
// a command further down takes, a slip, or the start of a longer one.
func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	typed, short := unknown.GetSpecifiedName(), unknown.GetSpecifiedShortnames() != ""
	for _, below := range descendants(cmd) {
		if short && len(typed) == 1 && below.Flags().ShorthandLookup(typed) != nil {
			return fmt.Errorf("%w%s", err, spelling.DidYouMean(below.CommandPath()+" -"+typed))
		}
		if !short && below.Flags().Lookup(typed) != nil {
			return fmt.Errorf("%w%s", err, spelling.DidYouMean(below.CommandPath()+" --"+typed))
		}
	}
	if short {
		return err
	}
	var names []string
	var longer string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		names = append(names, "--"+flag.Name)
		if strings.HasPrefix(flag.Name, typed) {
			longer = cmp.Or(longer, "--"+flag.Name)
		}
	})
	return fmt.Errorf("%w%s", err, spelling.DidYouMean(cmp.Or(spelling.Nearest(typed, names), longer)))
}
