// Package kafka produces events to Kafka. Each batch and the sink's cursor go into one
// transaction, so a consumer that reads only what is committed gets every event once.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/batch"
	"github.com/walrelay/walrelay/pkg/sinks/internal/idsuffix"
	"github.com/walrelay/walrelay/pkg/sinks/internal/tlsfiles"
)

// Name is the sink's name in metrics and in the state store.
const Name = "kafka"

// Mechanism is a way of logging in with SASL.
type Mechanism string

// The mechanisms.
const (
	Plain       Mechanism = "PLAIN"
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
)

// Config describes the sink. Only Brokers is required.
type Config struct {
	// Brokers has the host:port of some of the cluster's brokers.
	Brokers []string
	// Prefix starts the name of every topic and of the transactional id. The default is "cdc".
	Prefix string
	// ContentType, if set, is the header content-type of each record but a tombstone.
	ContentType string

	// RequireTopics keeps the sink from creating the topics that are missing.
	RequireTopics bool
	// Partitions and ReplicationFactor are for the topics that the sink creates. With 0 the brokers choose.
	Partitions, ReplicationFactor int
	// MaxMessageBytes bounds a message, and a batch, before compression. The default is just under the brokers' own.
	MaxMessageBytes int

	// Mechanism is Plain by default, and is used if there is a Username.
	Mechanism          Mechanism
	Username, Password string
	// TLS is implied by any of the files: an authority to trust, and a client certificate with its key.
	TLS                       bool
	CAFile, CertFile, KeyFile string
}

// Sink produces to the topic <prefix>.<schema>.<table>, keyed by the row's primary key.
type Sink struct {
	config Config
	// options are those of every client.
	options []kgo.Opt
	// idSuffix is what the destination's name adds to the transactional id.
	idSuffix string

	// admin asks about topics. It is nil until it is needed.
	admin *kgo.Client
	// topics has the id of each topic that is known to exist. unconfirmed has those that a failure has put in doubt.
	topics      map[string]topicID
	unconfirmed map[string]bool
	reportLoss  func(description string)

	// producer is nil unless the sink holds a claim.
	producer *producer
	narrower batch.Narrower
}

// New checks config. It does not connect, and its errors quote no secret.
func New(config Config) (*Sink, error) {
	config.Prefix = cmp.Or(config.Prefix, "cdc")
	config.MaxMessageBytes = cmp.Or(config.MaxMessageBytes, 1_000_012)
	config.Mechanism = cmp.Or(Mechanism(strings.ToUpper(string(config.Mechanism))), Plain)
	config.TLS = config.TLS || config.CAFile != "" || config.CertFile != "" || config.KeyFile != ""
	s := &Sink{config: config, topics: map[string]topicID{}, unconfirmed: map[string]bool{}, reportLoss: func(string) {}}
	if err := checkTopic(s.cursorTopic()); err != nil {
		return nil, fmt.Errorf("`kafka.Config.Prefix` cannot start a topic's name: %w", err)
	}
	if config.MaxMessageBytes < 1024 || config.MaxMessageBytes > 100<<20 {
		return nil, errors.New("`kafka.Config.MaxMessageBytes` must be from 1024 to 104857600")
	}
	var err error
	s.options, err = config.options()
	return s, err
}

func (c Config) options() ([]kgo.Opt, error) {
	brokers, err := c.seeds()
	if err != nil {
		return nil, err
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.ClientID("walrelay"),
		kgo.DisableClientMetrics(),
		// The client must retry, since a leader's move is routine. It gives up early, so that an outage shows with its cause.
		kgo.RetryTimeout(5 * time.Second),
		kgo.MetadataMinAge(100 * time.Millisecond),
	}
	if c.TLS {
		config, err := tlsfiles.Load(c.CAFile, c.CertFile, c.KeyFile)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if c.Username == "" && c.Password == "" {
		return options, nil
	}
	mechanism, err := c.mechanism()
	return append(options, kgo.SASL(mechanism)), err
}

func (c Config) seeds() (brokers []string, _ error) {
	errBadBroker := errors.New("not a valid list of brokers: write host:9092, with commas between several, and no scheme or password")
	for _, broker := range c.Brokers {
		broker = strings.TrimSpace(broker)
		if broker == "" {
			continue
		}
		host, port, err := net.SplitHostPort(broker)
		hasPort := err == nil && host != "" && port != "" && strings.Trim(port, "0123456789") == ""
		if strings.ContainsAny(broker, "/@ ") || strings.Contains(broker, ":") && !hasPort {
			return nil, errBadBroker
		}
		brokers = append(brokers, broker)
	}
	if len(brokers) == 0 {
		return nil, errBadBroker
	}
	return brokers, nil
}

func (c Config) mechanism() (sasl.Mechanism, error) {
	if c.Username == "" || c.Password == "" {
		return nil, errors.New("a login needs both `kafka.Config.Username` and `kafka.Config.Password`")
	}
	switch c.Mechanism {
	case Plain:
		return plain.Auth{User: c.Username, Pass: c.Password}.AsMechanism(), nil
	case ScramSHA256:
		return scram.Auth{User: c.Username, Pass: c.Password}.AsSha256Mechanism(), nil
	case ScramSHA512:
		return scram.Auth{User: c.Username, Pass: c.Password}.AsSha512Mechanism(), nil
	default:
		return nil, fmt.Errorf("`kafka.Config.Mechanism` is %q: use %s, %s or %s", c.Mechanism, Plain, ScramSHA256, ScramSHA512)
	}
}

// SetName implements sinks.Named. Any name but Name is part of the transactional id.
func (s *Sink) SetName(name string) { s.idSuffix = idsuffix.For(name, Name) }

// Naming implements sinks.Namer.
func (s *Sink) Naming() sinks.Naming {
	return sinks.Naming{Prefix: s.config.Prefix, Pattern: "{{.Prefix}}.{{.Schema}}.{{.Table}}", Escape: topicText}
}

// PartitionsByRow implements sinks.Partitioner.
func (s *Sink) PartitionsByRow() bool { return true }

// OnLoss implements sinks.LossDetector.
func (s *Sink) OnLoss(report func(description string)) { s.reportLoss = report }

// Ping implements sinks.Pinger. It also notices a topic that has been deleted.
func (s *Sink) Ping(ctx context.Context) error {
	const most = 1000
	var names []string
	for name := range s.topics {
		if len(names) < most {
			names = append(names, name)
		}
	}
	_, err := s.lookUp(ctx, names)
	return err
}

// Close releases the connections.
func (s *Sink) Close() error {
	s.dropProducer()
	if s.admin != nil {
		s.admin.Close()
	}
	return nil
}
