package deliver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/walrelay/walrelay/pkg/sinks"
)

// renewTimeout bounds one call of Renew. The call that has failed may have used up its own time.
const renewTimeout = 5 * time.Second

var (
	errRenewed = errors.New("the sink's credentials have changed, and the next try has the new ones")
	// errNotSetUp makes a lane do what it does after any failure: prepare the sink, check where it points, and claim it.
	errNotSetUp = sinks.Unavailable(errRenewed)
)

// instance is a sink as it was built with one set of credentials. Only the goroutine whose turn it is uses the fields after sink.
type instance struct {
	sink sinks.Sink
	// settles is set if the sink is a Settler.
	settles bool
	// unprepared and unclaimed say what a renewed sink still needs before it may be written to.
	unprepared, unclaimed bool
	// unsettled counts the writes that a Settler has yet to report on.
	unsettled int
	// orphaned is set while an earlier instance has left such writes. This one cannot know what became of them.
	orphaned bool
	// rolledBack is set from when a replay's claim finds the cursor behind the lane's, until the lane's next claim.
	rolledBack bool
}

func (in *instance) write(ctx context.Context, messages []sinks.Message) (int, error) {
	if in.unprepared || in.unclaimed {
		return 0, errNotSetUp
	}
	if in.rolledBack && messages[0].Replay == 0 {
		return 0, errRolledBack
	}
	if in.orphaned {
		// The next settlement fails the earlier writes and all that follow them, so these are going to be written again.
		return len(messages), nil
	}
	n, err := in.sink.Write(ctx, messages)
	if in.settles && err == nil {
		in.unsettled++
	}
	return n, err
}

func (in *instance) settle(ctx context.Context) (sinks.Settlement, error) {
	if in.orphaned {
		in.orphaned = false
		return sinks.Settlement{Failure: errNotSetUp}, nil
	}
	settlement, err := in.sink.(sinks.Settler).Settle(ctx)
	if err != nil {
		return settlement, err
	}
	in.unsettled -= settlement.Succeeded
	if settlement.Failure != nil {
		in.unsettled = 0
	}
	return settlement, nil
}

// renewAfter is given the outcome of a call. If the instance has failed and there is a newer one,
// the failure becomes an outage, so that no event is blamed for a password that had run out.
func (s *Sink) renewAfter(ctx context.Context, used *instance, failure error) error {
	if s.Renew == nil || !mayBeCredentials(failure) || errors.Is(ctx.Err(), context.Canceled) {
		return failure
	}
	s.renewing.Lock()
	defer s.renewing.Unlock()
	if s.newest.Load() == used {
		if err := s.renew(ctx, used); err != nil {
			return err
		}
	}
	if s.newest.Load() == used {
		return failure
	}
	return sinks.Unavailable(fmt.Errorf("%w; %w", failure, errRenewed))
}

// mayBeCredentials is true of nearly any failure, because each kind of server refuses a login in its own way.
func mayBeCredentials(failure error) bool {
	if failure == nil || sinks.IsDeferred(failure) || sinks.FaultOf(failure) == sinks.FaultFatal {
		return false
	}
	return !errors.Is(failure, errRenewed) && !errors.Is(failure, sinks.ErrFenced) && !errors.Is(failure, sinks.ErrOtherHistory)
}

// renew replaces the newest instance, if its credentials have changed.
func (s *Sink) renew(ctx context.Context, old *instance) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewTimeout)
	defer cancel()
	sink := s.Renew(ctx)
	if sink == nil {
		return nil
	}
	if reflect.TypeOf(sink) != reflect.TypeOf(old.sink) {
		return sinks.Fatal(fmt.Errorf("the sink is a %T, and Renew has returned a %T", old.sink, sink))
	}
	if named, ok := sink.(sinks.Named); ok {
		named.SetName(s.Name)
	}
	if s.checkConnection != nil {
		sink.(sinks.Database).OnConnect(s.checkConnection)
	}
	s.replaced = append(s.replaced, old.sink)
	// A lane asks an Identifier where it points each time that it has prepared it.
	needsPreparing := s.prepares || s.Identifier != nil
	s.newest.Store(&instance{sink: sink, settles: old.settles, unprepared: needsPreparing, unclaimed: s.CursorKeeper != nil})
	return nil
}

// takeUpNewest returns the instance to call. It runs at the start of a turn, when no call is using the earlier ones.
func (s *Sink) takeUpNewest() *instance {
	if s.newest.Load() == s.current {
		return s.current
	}
	s.renewing.Lock()
	defer s.renewing.Unlock()
	for _, sink := range s.replaced {
		if closer, ok := sink.(io.Closer); ok {
			_ = closer.Close() // Whatever it had not acknowledged is written again.
		}
	}
	s.replaced = nil

	newest := s.newest.Load()
	newest.orphaned = s.current.orphaned || s.current.unsettled > 0
	if s.reportLoss != nil {
		newest.sink.(sinks.LossDetector).OnLoss(s.reportLoss)
	}
	if s.rebuilds != nil {
		newest.sink.(sinks.Rebuilder).SetRebuilds(s.rebuilds)
	}
	s.current = newest
	return newest
}

// doWithNewest is do for a call that needs no setting up, and so can be repeated at once with new credentials.
func (s *Sink) doWithNewest(ctx context.Context, call func(*instance) error) error {
	err := s.do(ctx, call)
	if errors.Is(err, errRenewed) && ctx.Err() == nil {
		return s.do(ctx, call)
	}
	return err
}
