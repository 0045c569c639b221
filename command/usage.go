package command

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"example.com/pinch"
)

func (a *app) usageCommand() *cobra.Command {
	var days int
	cmd := &cobra.Command{
		Use: "usage", Short: "Show turns, failovers, tokens and latency by day and model",
		Long: `Show turns, failovers, tokens and latency by day and model, from pinch's own
records. FAILED counts turns that nobody answered, under the model tried last.
FAILOVERS counts turns that a model answered in another's place. INPUT includes
tokens written to a cache; CACHED counts those read from one.`,
		Example: "  pinch usage\n  pinch usage --days 30 --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			const mostDays = 36500
			if days < 1 || days > mostDays {
				return usagef("--days must be between 1, for today, and %d", mostDays)
			}
			return a.withEngine(func(engine *pinch.Engine) error { return a.usage(engine, days) })
		},
	}
	cmd.Flags().IntVar(&days, "days", 7, "cover this `number` of days, today included")
	return a.jsonFlag(cmd)
}

func (a *app) usage(engine *pinch.Engine, days int) error {
	year, month, day := time.Now().Date()
	totals, err := engine.Usage(time.Date(year, month, day-days+1, 0, 0, 0, 0, time.Local))
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(totals)
	case len(totals) == 0:
		a.notice("no turns in the last " + plural(days, "day"))
		return nil
	}
	var rows [][]string
	sum := pinch.UsageTotal{Day: "total"}
	for _, t := range totals {
		rows = append(rows, usageRow(t))
		sum.Turns, sum.Failed, sum.Failovers = sum.Turns+t.Turns, sum.Failed+t.Failed, sum.Failovers+t.Failovers
		sum.Usage, sum.MaxMs = sum.Usage.Plus(t.Usage), max(sum.MaxMs, t.MaxMs)
		sum.MeanMs += t.MeanMs * int64(t.Turns)
	}
	sum.MeanMs /= int64(sum.Turns)
	if len(totals) > 1 {
		rows = append(rows, usageRow(sum))
	}
	return a.printTable("DAY\tMODEL\tTURNS\tFAILED\tFAILOVERS\tINPUT\tOUTPUT\tCACHED\tMEAN\tSLOWEST", rows)
}

func usageRow(t pinch.UsageTotal) []string {
	row := []string{t.Day, t.Model}
	for _, count := range []int{t.Turns, t.Failed, t.Failovers, t.Usage.Input + t.Usage.CacheWrite, t.Usage.Output, t.Usage.CacheRead} {
		row = append(row, strconv.Itoa(count))
	}
	return append(row, milliseconds(t.MeanMs), milliseconds(t.MaxMs))
}
