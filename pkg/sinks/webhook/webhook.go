// Package webhook posts events to an HTTP endpoint, signed, one by one or in batches.
package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/batch"
	"github.com/walrelay/walrelay/pkg/sinks/internal/egress"
	"github.com/walrelay/walrelay/pkg/sinks/internal/httpfault"
	"github.com/walrelay/walrelay/pkg/sinks/internal/idsuffix"
)

// Name is the sink's name in metrics and in the state store.
const Name = "webhook"

// Config describes the sink. Only URL is required.
type Config struct {
	URL string
	// Pipeline is part of each webhook-id, so that several pipelines do not share ids.
	Pipeline string
	// Secrets all sign webhook-signature, and the first signs X-GTC-Signature.
	Secrets []string
	// Authorization is the value of the Authorization header.
	Authorization string
	// Headers are added to every request, unless their value is empty. The values are treated as secrets.
	Headers map[string]string
	// ContentType is that of a whole body, and defaults to application/json.
	ContentType string
	// Timeout bounds one request. The default is 5s.
	Timeout time.Duration
	// Concurrency is how many requests may be in flight, by default 1. Each row's events stay in order.
	Concurrency int
	// IdleConnections is how many connections to keep open. It is raised to Concurrency if it is less.
	IdleConnections int
	// BatchSize, if set, makes every body a JSON array of up to that many events. The messages must be JSON, and have no Record.
	BatchSize int
	// BatchMaxBytes bounds such a body, and is 1,000,000 by default. An event that is larger goes in an array of its own.
	BatchMaxBytes int
	// Limiter, if set, bounds the rate of all requests. Give the same one to a sink that replaces this one.
	Limiter *Limiter
}

// Sink posts events.
type Sink struct {
	config Config
	signer signer
	client *http.Client
	// fixedHeader has the headers that are the same in every request.
	fixedHeader http.Header
	// redactor takes our secrets out of a reply that echoes the request.
	redactor *strings.Replacer
	// idSuffix is what the destination's name adds to each webhook-id.
	idSuffix string
	// accepted holds the events that overtook a failed one, so that the retry skips them.
	accepted batch.Accepted
	// narrowed has, for each event of a rejected batch, the most events that its next batch may have.
	narrowed map[batch.ID]int
}

// New checks config. Its errors quote no secret.
func New(config Config) (*Sink, error) {
	if err := httpfault.CheckURL(config.URL); err != nil {
		return nil, err
	}
	if strings.ContainsFunc(config.Authorization, unicode.IsControl) {
		return nil, errors.New("the Authorization header has a line break or another control character")
	}
	signer, err := newSigner(config.Secrets)
	if err != nil {
		return nil, err
	}
	config.ContentType = cmp.Or(config.ContentType, "application/json")
	if err := config.checkBatches(); err != nil {
		return nil, err
	}
	header, err := fixedHeader(config)
	if err != nil {
		return nil, err
	}
	config.BatchMaxBytes = cmp.Or(config.BatchMaxBytes, defaultBatchMaxBytes)
	config.Timeout = cmp.Or(config.Timeout, 5*time.Second)
	config.Concurrency = max(config.Concurrency, 1)
	client := egress.NoMetadata().Client(max(config.IdleConnections, config.Concurrency))
	client.Timeout = config.Timeout
	return &Sink{
		config:      config,
		signer:      signer,
		client:      client,
		fixedHeader: header,
		redactor:    newRedactor(config),
		accepted:    batch.Accepted{},
		narrowed:    map[batch.ID]int{},
	}, nil
}

// SetName implements sinks.Named. Any name but Name is part of each webhook-id.
func (s *Sink) SetName(name string) { s.idSuffix = idsuffix.For(name, Name) }

// Check implements sinks.Checker. It connects, and posts nothing.
func (s *Sink) Check(ctx context.Context) (advice []sinks.Advice, err error) {
	target, _ := url.Parse(s.config.URL) // New has checked the URL.
	if len(s.config.Secrets) == 0 {
		advice = append(advice, sinks.Advice{
			Problem: "requests are not signed, so the receiver cannot tell who sent them",
			Remedy:  "set `webhook.Config.Secrets`",
		})
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	port := cmp.Or(target.Port(), target.Scheme) // A dialer takes "http" and "https" as the names of ports.
	conn, err := s.client.Transport.(*http.Transport).DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), port))
	if err != nil {
		return advice, err
	}
	defer conn.Close()
	if target.Scheme == "https" {
		if err := tls.Client(conn, &tls.Config{ServerName: target.Hostname()}).HandshakeContext(ctx); err != nil {
			return advice, fmt.Errorf("the TLS handshake failed: %w", err)
		}
		return advice, nil
	}
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok && !peer.IP.IsLoopback() {
		advice = append(advice, sinks.Advice{
			Problem: "rows travel unencrypted",
			Remedy:  "use an https URL",
		})
	}
	return advice, nil
}

// Close releases the connections.
func (s *Sink) Close() error {
	s.client.CloseIdleConnections()
	return nil
}
