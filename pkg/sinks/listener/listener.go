// Package listener posts a rules.Listener's events as pg_noty does: its envelope,
// headers and signature, in no order, each event with retries of its own.
package listener

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/batch"
	"github.com/walrelay/walrelay/pkg/sinks/internal/egress"
	"github.com/walrelay/walrelay/pkg/sinks/internal/httpfault"
)

// Config describes the sink. URL and Pool are required.
type Config struct {
	URL string
	// Method defaults to POST.
	Method  string
	Headers http.Header
	// Secrets each add a term to the signature.
	Secrets []string
	// Timeout bounds one request. The default is 5s.
	Timeout time.Duration
	// MaxBytes is the largest data that is sent. The default is 256 KiB.
	MaxBytes int
	// Concurrency caps this listener's share of the Pool.
	Concurrency int
	Retry       Retry
	Pool        *Pool
	// Observe, if set, is told of each request.
	Observe func(took time.Duration, err error)
}

// Pool is what listeners share: their connections, and a limit on requests in flight.
type Pool struct {
	slots  chan struct{}
	client *http.Client
}

// NewPool returns a pool that reaches only public addresses, and those in allowed.
func NewPool(concurrency int, allowed []netip.Prefix) *Pool {
	concurrency = max(concurrency, 1)
	return &Pool{slots: make(chan struct{}, concurrency), client: egress.PublicOnly(allowed).Client(concurrency)}
}

// Close releases the connections.
func (p *Pool) Close() error {
	p.client.CloseIdleConnections()
	return nil
}

// Sink posts one listener's events.
type Sink struct {
	config Config
	slots  chan struct{}
	// outcomes holds the result of each event that Write has tried and not yet reported.
	outcomes map[batch.ID]error
}

// New checks config. Its errors quote no secret.
func New(config Config) (*Sink, error) {
	if config.Pool == nil {
		return nil, errors.New("a listener needs a Pool")
	}
	config.Method = cmp.Or(config.Method, http.MethodPost)
	config.Timeout = cmp.Or(config.Timeout, 5*time.Second)
	config.MaxBytes = cmp.Or(config.MaxBytes, 256<<10)
	config.Retry = config.Retry.withDefaults()
	if config.Concurrency <= 0 || config.Concurrency > cap(config.Pool.slots) {
		config.Concurrency = cap(config.Pool.slots)
	}
	sink := &Sink{config: config, slots: make(chan struct{}, config.Concurrency), outcomes: map[batch.ID]error{}}
	return sink, CheckURL(config.URL)
}

// CheckURL reports whether text can be a Config's URL, without quoting it.
func CheckURL(text string) error { return httpfault.CheckURL(text) }

// Concurrency implements sinks.Rescheduler.
func (s *Sink) Concurrency() int { return s.config.Concurrency }

// Write implements sinks.Sink. It makes each event's first attempt.
func (s *Sink) Write(ctx context.Context, messages []sinks.Message) (n int, err error) {
	if _, tried := s.outcomes[batch.IDOf(&messages[0])]; !tried {
		s.try(ctx, messages)
	}
	for i := range messages {
		outcome, tried := s.outcomes[batch.IDOf(&messages[i])]
		if !tried {
			return i, nil
		}
		delete(s.outcomes, batch.IDOf(&messages[i]))
		if outcome != nil {
			return i, outcome
		}
	}
	return len(messages), nil
}

// try starts requests for a second, so that a slow receiver does not hold back checkpoints.
func (s *Sink) try(ctx context.Context, messages []sinks.Message) {
	var requests errgroup.Group
	requests.SetLimit(s.config.Concurrency)
	outcomes := make([]error, len(messages))
	began := time.Now()
	started := 0
	for i := range messages {
		if time.Since(began) >= time.Second {
			break
		}
		started++
		if outcome, tried := s.outcomes[batch.IDOf(&messages[i])]; tried {
			outcomes[i] = outcome
			continue
		}
		requests.Go(func() error {
			outcomes[i] = s.Resend(ctx, &messages[i], 1)
			return nil
		})
	}
	_ = requests.Wait() // No request returns its error to the group.
	for i := range started {
		s.outcomes[batch.IDOf(&messages[i])] = outcomes[i]
	}
}

// Resend implements sinks.Rescheduler.
func (s *Sink) Resend(ctx context.Context, m *sinks.Message, attempt int) error {
	e, err := envelopeOf(m)
	if err != nil {
		return sinks.Fatal(err)
	}
	if len(e.data) > s.config.MaxBytes {
		return sinks.Rejected(fmt.Errorf("payload size %d exceeds limit %d", len(e.data), s.config.MaxBytes))
	}
	// A request takes one of this listener's slots, and then one of the pool's.
	for _, slots := range []chan struct{}{s.slots, s.config.Pool.slots} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return sinks.Unavailable(fmt.Errorf("every worker is busy: %w", ctx.Err()))
		}
	}
	began := time.Now()
	err = s.post(ctx, e, attempt)
	if s.config.Observe != nil {
		s.config.Observe(time.Since(began), err)
	}
	return err
}

func (s *Sink) post(ctx context.Context, e envelope, attempt int) error {
	limited, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	body := e.encode()
	request, err := http.NewRequestWithContext(limited, s.config.Method, s.config.URL, bytes.NewReader(body))
	if err != nil {
		return sinks.Rejected(httpfault.Transport(err))
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"walrelay"}}
	maps.Copy(request.Header, s.config.Headers)
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	stamp(request.Header, e, attempt, time.Now(), body, s.config.Secrets)

	response, err := s.config.Pool.client.Do(request)
	if err != nil {
		if errors.Is(ctx.Err(), context.Canceled) {
			return httpfault.Transport(err) // The relay is stopping, which must not use up an attempt.
		}
		return s.config.Retry.after(attempt, httpfault.Transport(err), 0)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // Reading the body lets the connection be reused.
	return s.classify(response, attempt)
}

// classify returns nil if the receiver accepted the event, and otherwise says whether and when to try again.
func (s *Sink) classify(response *http.Response, attempt int) error {
	status := response.StatusCode
	switch {
	case status/100 == 2:
		return nil
	case status/100 == 3:
		return sinks.Rejected(fmt.Errorf("HTTP redirect status %d", status))
	case status/100 == 5, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return s.config.Retry.after(attempt, fmt.Errorf("HTTP status %d", status), httpfault.RetryAfter(response.Header))
	default:
		return sinks.Rejected(fmt.Errorf("HTTP status %d", status))
	}
}

// Retired stands in for a listener that is switched off or removed. What is left of its events is dead at once.
type Retired struct{}

// Write implements sinks.Sink.
func (r Retired) Write(ctx context.Context, messages []sinks.Message) (int, error) {
	return 0, r.Resend(ctx, &messages[0], 1)
}

// Resend implements sinks.Rescheduler.
func (Retired) Resend(_ context.Context, m *sinks.Message, _ int) error {
	return sinks.Rejected(fmt.Errorf("unknown listener %s", m.Table.Name))
}

// Concurrency implements sinks.Rescheduler.
func (Retired) Concurrency() int { return 1 }
