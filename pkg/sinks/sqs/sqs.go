// Package sqs sends each event to an Amazon SQS queue, standard or FIFO.
package sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go/logging"

	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/internal/batch"
	"github.com/walrelay/walrelay/pkg/sinks/internal/idsuffix"
)

// Name is the sink's name in metrics and in the state store.
const Name = "sqs"

// Config describes the sink. Only QueueURL is required.
type Config struct {
	// QueueURL also gives the region and the endpoint. The queue is FIFO if its name ends in ".fifo".
	QueueURL string
	// Pipeline is part of each deduplication id, so that several pipelines do not share ids.
	Pipeline string
	// Credentials default to those that AWS's own tools would find.
	Credentials aws.CredentialsProvider
	// Binary says that no payload is text, as with Protocol Buffers. Every body is then base64.
	Binary bool
	// GroupByTable gives a FIFO queue one message group for each table, and not one for each row.
	GroupByTable bool
	// RelaxedOrder lets several events of one row share a request to a FIFO queue. A busy row then goes
	// up to ten times as fast, but if SQS fails one message of a request, that one arrives after the others.
	RelaxedOrder bool
	// Timeout bounds one request. The default is 10s.
	Timeout time.Duration
	// Concurrency is how many requests may be in flight, by default 8.
	Concurrency int
}

// Sink sends events to one queue.
type Sink struct {
	config Config
	queue  queue
	// idSuffix is what the destination's name adds to each deduplication id.
	idSuffix string

	// client is nil until it is needed, and again once its credentials have been refused.
	client    *sqs.Client
	transport *http.Transport

	// accepted holds the messages that SQS has taken and no Write has acknowledged, so that the next one skips them.
	accepted batch.Accepted

	// workedAt is when the last call to SQS succeeded. It is zero if that call failed.
	workedAt time.Time

	reportLoss func(description string)
	// missing is set from when SQS says that there is no such queue until it is found again.
	missing bool
}

// New checks config. It makes no request, and its errors never quote the URL.
func New(config Config) (*Sink, error) {
	queue, err := parseQueue(config.QueueURL)
	if err != nil {
		return nil, err
	}
	if config.Timeout < 0 || config.Concurrency < 0 {
		return nil, errors.New("neither the timeout nor the concurrency may be negative")
	}
	config.Timeout = cmp.Or(config.Timeout, 10*time.Second)
	config.Concurrency = cmp.Or(config.Concurrency, 8)
	return &Sink{config: config, queue: queue, accepted: batch.Accepted{}}, nil
}

// SetName implements sinks.Named. Any name but Name is part of each deduplication id.
func (s *Sink) SetName(name string) { s.idSuffix = idsuffix.For(name, Name) }

// PartitionsByRow implements sinks.Partitioner. A standard queue has no groups, but its consumers get the key too.
func (s *Sink) PartitionsByRow() bool { return true }

// OnLoss implements sinks.LossDetector.
func (s *Sink) OnLoss(report func(description string)) { s.reportLoss = report }

// Close releases the connections.
func (s *Sink) Close() error {
	if s.transport != nil {
		s.transport.CloseIdleConnections()
	}
	return nil
}

// connect sees to it that there is a client, and that it has credentials.
func (s *Sink) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	if s.client == nil {
		if err := s.newClient(ctx); err != nil {
			return sinks.Unavailable(err)
		}
	}
	if _, err := s.client.Options().Credentials.Retrieve(ctx); err != nil {
		s.disconnect()
		return sinks.Unavailable(fmt.Errorf(
			"found no AWS credentials, so give the process a role, or set AWS_PROFILE or AWS_ACCESS_KEY_ID and its secret: %w", err))
	}
	return nil
}

// disconnect makes the next call read the AWS settings again. The SDK reads a file of credentials only once.
func (s *Sink) disconnect() {
	s.transport.CloseIdleConnections()
	s.client = nil
	s.workedAt = time.Time{}
}

func (s *Sink) newClient(ctx context.Context) error {
	account, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(s.queue.region),
		config.WithCredentialsProvider(s.config.Credentials),
		config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return fmt.Errorf("read the AWS settings: %w", err)
	}
	if account.Region == "" {
		return fmt.Errorf("the URL of queue %s names no region: set AWS_REGION", s.queue.name)
	}
	// Loading has added any authorities in AWS_CA_BUNDLE to this transport.
	s.transport = account.HTTPClient.(*awshttp.BuildableClient).GetTransport()
	s.transport.MaxIdleConns = s.config.Concurrency
	s.transport.MaxIdleConnsPerHost = s.config.Concurrency

	s.client = sqs.NewFromConfig(account, func(o *sqs.Options) {
		o.Retryer = aws.NopRetryer{}
		o.HTTPClient = &http.Client{
			Transport:     s.transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
		if s.queue.endpoint != "" {
			o.BaseEndpoint = &s.queue.endpoint
		}
		// The SDK refuses a given endpoint together with the settings that choose one.
		if o.BaseEndpoint != nil {
			o.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateDisabled
			o.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateDisabled
		}
	})
	return nil
}
