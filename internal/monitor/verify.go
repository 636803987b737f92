package monitor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/walrelay/walrelay/pkg/relay"
)

// longestVerification bounds a run that nobody may be watching any more.
const longestVerification = time.Hour

var (
	errCanceled = errors.New("it was canceled")
	errTooLong  = errors.New("it was stopped after an hour: run `backfill-job verify`, which has no limit")
	errStopping = errors.New("the relay is stopping")
)

// Verification is a sink's latest comparison with the source. It lasts only as long as this process.
type Verification struct {
	Repair    bool      `json:"repair"`
	StartedAt time.Time `json:"started_at"`
	// EndedAt is zero while it runs.
	EndedAt  time.Time       `json:"ended_at,omitzero"`
	Findings []relay.Finding `json:"findings,omitempty"`
	Error    string          `json:"error,omitempty"`
}

type verifyFunc func(context.Context, relay.Verification) ([]relay.Finding, error)

// verifier runs verifications in the background, because one can outlast a request.
// It runs one at a time, because each reads whole tables.
type verifier struct {
	verify verifyFunc

	mu     sync.Mutex // guards the rest
	latest map[string]Verification
	// running is nil between verifications.
	running *run
	closed  bool
}

type run struct {
	sink   string
	cancel context.CancelCauseFunc
	ended  chan struct{}
}

func newVerifier(verify verifyFunc) *verifier {
	return &verifier{verify: verify, latest: map[string]Verification{}}
}

// start joins a verification that is under way, if that is just what is asked for.
func (v *verifier) start(sink string, repair bool) (Verification, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return Verification{}, errStopping
	}
	if v.running != nil {
		if current := v.latest[sink]; v.running.sink == sink && current.Repair == repair {
			return current, nil
		}
		return Verification{}, fmt.Errorf("sink %s is being verified, and one verification runs at a time: wait for it, or cancel it",
			v.running.sink)
	}

	ctx, cancel := context.WithCancelCause(context.Background())
	v.running = &run{sink: sink, cancel: cancel, ended: make(chan struct{})}
	v.latest[sink] = Verification{Repair: repair, StartedAt: time.Now().UTC()}
	go v.run(ctx, relay.Verification{Sink: sink, Repair: repair})
	return v.latest[sink], nil
}

func (v *verifier) run(ctx context.Context, request relay.Verification) {
	ctx, cancel := context.WithTimeoutCause(ctx, longestVerification, errTooLong)
	defer cancel()
	findings, err := v.verify(ctx, request)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	result := v.latest[request.Sink]
	result.EndedAt = time.Now().UTC()
	result.Findings = findings
	result.Error = textOf(err)
	v.latest[request.Sink] = result
	v.running.cancel(nil)
	close(v.running.ended)
	v.running = nil
}

// result returns nil if the sink has had no verification.
func (v *verifier) result(sink string) *Verification {
	v.mu.Lock()
	defer v.mu.Unlock()
	latest, found := v.latest[sink]
	if !found {
		return nil
	}
	return &latest
}

// cancel ends the sink's verification, and reports whether one was running.
func (v *verifier) cancel(sink string) bool {
	v.mu.Lock()
	running := v.running
	v.mu.Unlock()
	if running == nil || running.sink != sink {
		return false
	}
	running.stop(errCanceled)
	return true
}

func (v *verifier) close() {
	v.mu.Lock()
	v.closed = true
	running := v.running
	v.mu.Unlock()
	if running != nil {
		running.stop(errStopping)
	}
}

func (r *run) stop(cause error) {
	r.cancel(cause)
	<-r.ended
}

// Verify starts to compare a document sink with the source. Detail has the result.
func (m *Monitor) Verify(sink string, repair bool) (Verification, error) {
	return m.verifier.start(sink, repair)
}

// CancelVerification ends a sink's verification, and reports whether one was running.
func (m *Monitor) CancelVerification(sink string) bool { return m.verifier.cancel(sink) }
