package backfilljob

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/walrelay/walrelay/internal/wiring"
	"github.com/walrelay/walrelay/pkg/relay/backfill"
)

// runCommand is also a Lambda invocation's payload.
type runCommand struct {
	Table []string `json:"tables" xor:"tables" sep:"none" placeholder:"SCHEMA.TABLE" help:"Request a backfill of this table. Repeatable."`
	All   bool     `json:"all" xor:"tables" help:"Request a backfill of every table that a sink takes."`
	Sink  string   `json:"sink" help:"Limit the request to the sink of this name."`
	Where string   `json:"where" placeholder:"SQL" help:"Limit the request to the rows that meet this condition."`
}

func (c runCommand) Run(ctx context.Context, program *wiring.Program) error {
	remaining, err := c.work(ctx, program)
	if err != nil {
		return err
	}
	if remaining {
		return errors.New("stopped with work left; any job will go on from here")
	}
	return nil
}

func (c runCommand) work(ctx context.Context, program *wiring.Program) (remaining bool, err error) {
	requested, err := c.request(ctx, program)
	if err != nil {
		return false, err
	}
	progress := watchProgress(ctx, program)
	remaining, err = program.Work(ctx)
	progress.stop()
	if err != nil {
		return remaining, err
	}
	if err := progress.failures(requested); err != nil || remaining {
		return remaining, err
	}
	return false, checkNoneWaiting(ctx, program, requested)
}

// checkNoneWaiting keeps a job from seeming to have done what it was asked, when some of that waits for a paused sink.
func checkNoneWaiting(ctx context.Context, program *wiring.Program, requested []string) error {
	if len(requested) == 0 {
		return nil
	}
	status, err := program.Relay.Status(ctx)
	if err != nil || len(status.PausedSinks) == 0 {
		return err
	}
	backfills, err := program.Backfill.Status(ctx)
	for _, b := range backfills {
		if b.Active() && slices.Contains(requested, b.Table.String()) {
			return fmt.Errorf("the backfill of %s into %q goes on once you run relay resume", b.Table, b.Sinks)
		}
	}
	return err
}

// request asks for the backfills that the flags name, if any, and returns their tables.
func (c runCommand) request(ctx context.Context, program *wiring.Program) (tables []string, err error) {
	if !c.All && len(c.Table) == 0 {
		if c.Sink != "" || c.Where != "" {
			return nil, errors.New("--sink and --where limit a request: add --table or --all")
		}
		return nil, nil
	}
	if program.Settings.BackfillMode == "off" {
		return nil, errors.New("backfill is disabled: CDC_BACKFILL_MODE is off")
	}
	queued, busy, err := program.Backfill.Request(ctx, backfill.Request{Tables: c.Table, Sink: c.Sink, Where: c.Where})
	if err != nil {
		return nil, err
	}
	program.Log.Info("requested", "tables", queued, "already_under_way", busy)
	return slices.Concat(queued, busy), nil
}
