package state

import public "github.com/walrelay/walrelay/pkg/state"

type (
	// Backfill is a record that users see too, as these others are.
	Backfill = public.Backfill
	// DeadLetter is a parked event.
	DeadLetter = public.DeadLetter
	// Stage holds chunks.
	Stage = public.Stage
)

// Their constants.
const (
	Pending  = public.Pending
	Running  = public.Running
	Done     = public.Done
	Skipped  = public.Skipped
	Failed   = public.Failed
	Canceled = public.Canceled

	StageLifetime = public.StageLifetime
)
