// Package command holds the commands of the relay program. The other two
// programs are in the packages below it, so that one binary can be all three.
package command

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/walrelay/walrelay/internal/cli"
	"github.com/walrelay/walrelay/internal/command/backfilljob"
	"github.com/walrelay/walrelay/internal/command/dlqhandler"
	"github.com/walrelay/walrelay/internal/sinkkind"
)

var description = "Streams PostgreSQL changes to " + sinkkind.Titles(isNotFallback) + `, or to stdout as JSON lines.

Settings come from the environment and from a .env file. Only DATABASE_URL is required; docs/configuration.md lists the rest.

    DATABASE_URL=postgres://user:password@host/db relay | jq`

func isNotFallback(kind *sinkkind.Kind) bool { return kind != sinkkind.Fallback }

type commands struct {
	Version  kong.VersionFlag `short:"v" help:"Print the version."`
	Flags    cli.Flags        `embed:""`
	Approval approval         `embed:""`

	Run    runCommand    `cmd:"" default:"withargs" help:"Stream changes, or stand by while another relay does (the default)."`
	Tail   tailCommand   `cmd:"" help:"Show changes as they happen: unmasked, or as one sink gets them."`
	Doctor doctorCommand `cmd:"" help:"Check the database, the state store and the sinks, and say what to fix. Changes nothing."`
	Status statusCommand `cmd:"" help:"Show the slot, each sink's lag, backfills and dead letters. The relay may be down."`
	Health healthCommand `cmd:"" help:"Exit 0 if the relay on HTTP_PORT has started. For a container's health check."`

	Explain explainCommand `cmd:"" help:"Say what each sink makes of one row, and what it holds now. Changes nothing."`
	Pause   pauseCommand   `cmd:"" help:"Stop writing to a sink, as for maintenance. Its changes wait in the source."`
	Resume  resumeCommand  `cmd:"" help:"Let a paused sink catch up."`
	Skip    skipCommand    `cmd:"" help:"Park the event at which a sink is stuck."`
	Replay  replayCommand  `cmd:"" help:"Send past changes to one event sink again."`

	Grants    grantsCommand    `cmd:"" help:"Print the SQL that gives a role the least that it needs."`
	Validate  validateCommand  `cmd:"" help:"Check the settings and their YAML, without connecting to anything."`
	Forget    forgetCommand    `cmd:"" help:"Delete a sink's cursor, so that the relay may run without that sink."`
	AcceptGap acceptGapCommand `cmd:"" help:"Give up the changes that the relay has reported missing, so that it can go on."`
	Upgrade   upgradeCommand   `cmd:"" help:"Carry the pipeline across a major upgrade of PostgreSQL, without a backfill."`
	Destroy   destroyCommand   `cmd:"" help:"Remove the slot, publications, triggers and state that the relay made."`

	Backfill backfillCommand `cmd:"" passthrough:"" help:"Send existing rows to the sinks, and verify them, as backfill-job does."`
	DLQ      dlqCommand      `cmd:"" passthrough:"" help:"Inspect, retry and discard dead letters, as dlq-handler does."`

	Bootstrap bootstrapCommand `cmd:"" group:"Trigger capture" help:"Create the log and the state store. Installs no trigger."`
	Plan      planCommand      `cmd:"" group:"Trigger capture" help:"Show what apply would change. Exits 2 if there is anything."`
	Apply     applyCommand     `cmd:"" group:"Trigger capture" help:"Bring the triggers into step with the settings."`
	Events    eventsCommand    `cmd:"" group:"Trigger capture" help:"List and retry listeners' events."`

	RepairDefaultPartition repairCommand `cmd:"" group:"Trigger capture" help:"Give the log a partition that it lacked."`

	Job childJobCommand `cmd:"" name:"backfill-job" hidden:""`
}

// approval holds the flags that say what a command may change.
type approval struct {
	DryRun      bool `help:"Only show what bootstrap, apply or destroy would do."`
	AllowDelete bool `help:"Let apply, or run with --reconcile, drop triggers without asking."`
	AutoApprove bool `help:"Never ask. Without --allow-delete, a drop is then refused."`
}

func (a approval) refuseDryRun(command string) error {
	if a.DryRun {
		return fmt.Errorf("%s has no --dry-run, since all that it does is write", command)
	}
	return nil
}

// Main runs the program that the binary was called as, which is the relay under any other name.
func Main() {
	args := os.Args[1:]
	switch programName(os.Args[0]) {
	case backfilljob.Name:
		backfilljob.Main(backfilljob.Name, args)
	case dlqhandler.Name:
		dlqhandler.Main(dlqhandler.Name, args)
	default:
		var c commands
		cli.Main("relay", description, args, &c, &c.Approval)
	}
}

// programName ignores case and a suffix of .exe, as Windows does.
func programName(path string) string {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".exe")
}
