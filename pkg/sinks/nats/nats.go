// Package nats publishes events to NATS, through JetStream unless told otherwise.
package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/idsuffix"
)

// Name is the sink's name in metrics and in the state store.
const Name = "nats"

// Config describes the sink. Only URL is required.
type Config struct {
	// URL may list a cluster's servers, separated by commas.
	URL string
	// Pipeline is part of each Nats-Msg-Id, so that several pipelines do not share ids.
	Pipeline string
	// Prefix starts every subject. The default is "cdc".
	Prefix string
	// ContentType, if set, is each message's Content-Type header.
	ContentType string
	// Core publishes without JetStream: unacknowledged, and lost if nobody listens.
	Core bool
	// Stream, by default "GTC", is created for <prefix>.> if it is missing, unless
	// RequireStream is set. It is never altered.
	Stream        string
	RequireStream bool

	Token string
	// These are the paths of a .creds file, an authority to trust, and a client certificate with its key.
	CredentialsFile, CAFile, CertFile, KeyFile string
	// Timeout bounds connecting, and the wait for each acknowledgement. The default is 5s.
	Timeout time.Duration
}

// Sink publishes to <prefix>.<schema>.<table>.
type Sink struct {
	config    Config
	conn      *nats.Conn
	jetStream jetstream.JetStream
	// unreplicated is set if the prefix is known to go to a stream with one replica.
	unreplicated bool
	// interruptedAt is when another publisher last got in between two of our messages.
	interruptedAt time.Time
	// fixedPrefix is the tokens that every subject starts with, and the dot after them.
	fixedPrefix string
	// idSuffix is what the destination's name adds to each Nats-Msg-Id.
	idSuffix string
	watch    *streamWatch
}

// New checks config. It does not connect, and its errors never quote the URL.
func New(config Config) (*Sink, error) {
	for server := range strings.SplitSeq(config.URL, ",") {
		if !isServerURL(strings.TrimSpace(server)) {
			return nil, errors.New("not a valid NATS URL: write nats://host:4222, or tls://, with commas between servers")
		}
	}
	config.Prefix = cmp.Or(config.Prefix, "cdc")
	config.Stream = cmp.Or(config.Stream, "GTC")
	config.Timeout = cmp.Or(config.Timeout, 5*time.Second)
	beforeTemplate, _, _ := strings.Cut(config.Prefix+".", "{{")
	fixedPrefix := beforeTemplate[:strings.LastIndex(beforeTemplate, ".")+1]
	if fixedPrefix == "" && config.managesStream() {
		return nil, errors.New("the subject prefix must start with a fixed token, such as cdc.{{.Schema}}, for a stream to be made for it")
	}
	return &Sink{config: config, fixedPrefix: fixedPrefix, watch: &streamWatch{sequences: map[string]uint64{}}}, nil
}

func isServerURL(text string) bool {
	if !strings.Contains(text, "://") {
		text = "nats://" + text
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return false
	}
	return parsed.Hostname() != "" && slices.Contains([]string{"nats", "tls", "ws", "wss"}, parsed.Scheme)
}

// managesStream reports whether the sink looks up its stream, and creates it if it is missing.
func (c Config) managesStream() bool { return !c.Core && !c.RequireStream }

// wildcard matches every subject that the sink's prefix gives.
func (s *Sink) wildcard() string { return s.fixedPrefix + ">" }

// SetName implements sinks.Named. Any name but Name is part of each Nats-Msg-Id.
func (s *Sink) SetName(name string) { s.idSuffix = idsuffix.For(name, Name) }

// Naming implements sinks.Namer.
func (s *Sink) Naming() sinks.Naming {
	return sinks.Naming{Prefix: s.config.Prefix, Pattern: "{{.Prefix}}.{{.Schema}}.{{.Table}}", Escape: token}
}

// token makes any text into exactly one token of a subject.
func token(text string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if r == '.' || r == '*' || r == '>' || unicode.IsSpace(r) || unicode.IsControl(r) {
			return '_'
		}
		return r
	}, text), "_")
}

func (s *Sink) connect() error {
	if s.conn != nil && s.conn.IsConnected() {
		return nil
	}
	if s.conn != nil && !s.conn.IsClosed() {
		return sinks.Unavailable(nats.ErrDisconnected) // The client is reconnecting.
	}
	var err error
	s.conn, err = nats.Connect(s.config.URL, s.config.options()...)
	if err != nil {
		return sinks.Unavailable(fmt.Errorf("connect: %w", err))
	}
	s.jetStream, err = jetstream.New(s.conn,
		jetstream.WithPublishAsyncMaxPending(2*window),
		jetstream.WithPublishAsyncTimeout(s.config.Timeout),
	)
	return err
}

func (c Config) options() []nats.Option {
	options := []nats.Option{
		nats.Name("walrelay"),
		nats.Timeout(c.Timeout),
		nats.FlusherTimeout(c.Timeout),
		nats.Token(c.Token),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		// What the client buffered while reconnecting would be sent beside our retry.
		nats.ReconnectBufSize(-1),
		// The default handler prints each error. The sink reads them from LastError instead.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	if c.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(c.CredentialsFile))
	}
	if c.CAFile != "" {
		options = append(options, nats.RootCAs(c.CAFile))
	}
	if c.CertFile != "" {
		options = append(options, nats.ClientCert(c.CertFile, c.KeyFile))
	}
	return options
}

// Ping implements sinks.Pinger.
func (s *Sink) Ping(ctx context.Context) error {
	if err := s.reach(ctx); err != nil {
		return err
	}
	s.lookAtStream(ctx)
	return nil
}

// reach returns nil once the server has answered on the sink's connection.
func (s *Sink) reach(ctx context.Context) error {
	if err := s.connect(); err != nil {
		return err
	}
	return s.flush(ctx)
}

// flush waits until the server has read all that was sent. If it stays silent, the connection is
// replaced: a firewall may have forgotten it, and the client would take minutes to give it up.
func (s *Sink) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	err := s.conn.FlushWithContext(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		_ = s.conn.ForceReconnect() // This fails only on a closed connection, which connect replaces.
		return sinks.Unavailable(fmt.Errorf("the connection to the server has gone silent, so a new one is being made: %w", err))
	}
	if err != nil {
		return sinks.Unavailable(err)
	}
	return nil
}

// Check implements sinks.Checker.
func (s *Sink) Check(ctx context.Context) ([]sinks.Advice, error) {
	if err := s.reach(ctx); err != nil {
		return nil, err
	}
	if s.config.Core {
		return []sinks.Advice{{
			Problem: "without JetStream, events are lost when nobody is subscribed",
			Remedy:  "unset `nats.Config.Core`",
		}}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	_, err := s.jetStream.StreamNameBySubject(ctx, s.wildcard())
	missing := errors.Is(err, jetstream.ErrStreamNotFound)
	switch {
	case missing && s.config.RequireStream:
		return nil, fmt.Errorf("no stream takes %s, and `nats.Config.RequireStream` is set", s.wildcard())
	case err == nil, missing:
		return nil, nil
	case s.config.RequireStream && !errors.Is(err, nats.ErrNoResponders):
		return []sinks.Advice{{Problem: "this user may not look up streams", Remedy: "check that one takes " + s.wildcard()}}, nil
	default:
		return nil, fmt.Errorf("JetStream does not answer, so start the server with --jetstream: %w", err)
	}
}

// Close releases the connection.
func (s *Sink) Close() error {
	if s.conn != nil {
		s.conn.Close()
	}
	return nil
}
