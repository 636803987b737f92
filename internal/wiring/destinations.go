package wiring

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/sinkconfig"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks"
	"github.com/walrelay/walrelay/pkg/sinks/meilisearch"
	"github.com/walrelay/walrelay/pkg/sinks/nats"
	"github.com/walrelay/walrelay/pkg/sinks/redisjson"
	"github.com/walrelay/walrelay/pkg/sinks/redisstream"
	"github.com/walrelay/walrelay/pkg/sinks/stdout"
	"github.com/walrelay/walrelay/pkg/sinks/webhook"
)

// destinations builds each sink whose URL is set, or else stdout.
func destinations(s *settings.Settings, c *sinkconfig.Config) (built []relay.Destination, err error) {
	format, output, contentType := relay.JSON, stdout.New(os.Stdout), ""
	if s.Format == "protobuf" {
		format, output, contentType = Protobuf(s), stdout.NewFramed(os.Stdout), "application/x-protobuf"
	}
	add := func(name, setting, url string, r rules.Rules, build func() (sinks.Sink, error)) {
		if url == "" {
			return
		}
		sink, buildErr := build()
		if buildErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", setting, buildErr))
			return
		}
		built = append(built, relay.Destination{Name: name, Sink: sink, Rules: r, Format: format})
	}
	streams := redisstream.Config{URL: s.RedisURL, Prefix: s.RedisStreamPrefix, MaxLen: s.RedisMaxStreamLen, Trim: redisstream.Trim(s.RedisTrim)}

	add(redisstream.Name, "REDIS_URL", s.RedisURL, c.RedisStream, func() (sinks.Sink, error) { return redisstream.New(streams) })
	add(redisjson.Name, "REDIS_JSON_URL", s.RedisJSONURL, c.RedisJSON, func() (sinks.Sink, error) {
		return redisjson.New(redisjson.Config{URL: s.RedisJSONURL, Prefix: s.RedisJSONPrefix})
	})
	add(meilisearch.Name, "MEILISEARCH_URL", s.MeilisearchURL, c.Meilisearch, func() (sinks.Sink, error) {
		return meilisearch.New(meilisearch.Config{URL: s.MeilisearchURL, APIKey: s.MeilisearchAPIKey, Indexes: c.Indexes})
	})
	add(nats.Name, "NATS_URL", s.NATSURL, c.NATS, func() (sinks.Sink, error) {
		return nats.New(nats.Config{
			URL: s.NATSURL, Pipeline: s.SlotName, Prefix: s.NATSSubjectPrefix, Core: !s.NATSJetStream,
			Stream: s.NATSStream, RequireStream: !s.NATSAutoCreateStream, Timeout: s.NATSTimeout, Token: s.NATSToken,
			CredentialsFile: s.NATSCredentials, CAFile: s.NATSTLSCA, CertFile: s.NATSTLSCert, KeyFile: s.NATSTLSKey,
		})
	})
	add(webhook.Name, "WEBHOOK_URL", s.WebhookURL, c.Webhook, func() (sinks.Sink, error) {
		secrets := slices.DeleteFunc(append([]string{s.WebhookSigningSecret}, s.WebhookExtraSecrets...), func(s string) bool { return s == "" })
		return webhook.New(webhook.Config{
			URL: s.WebhookURL, Pipeline: s.SlotName, Secrets: secrets, Authorization: s.WebhookAuthHeader, ContentType: contentType,
			Timeout: s.WebhookTimeout, Concurrency: s.WebhookConcurrency, IdleConnections: s.WebhookMaxIdleConns,
		})
	})

	switch {
	case err != nil:
	case c.Outbox != nil && s.RedisURL == "":
		err = errors.New("REDIS_URL: is required, because the outbox publishes to Redis Streams")
	case c.Outbox != nil:
		var sink sinks.Sink
		sink, err = redisstream.NewOutbox(streams, c.OutboxMessages)
		built = append(built, relay.Destination{Name: redisstream.OutboxName, Sink: sink, Outbox: c.Outbox})
	case len(built) == 0 && s.RequireSink:
		err = errors.New("CDC_REQUIRE_SINK: no sink is set: give one's URL, such as REDIS_URL")
	case len(built) == 0:
		built = append(built, relay.Destination{Name: stdout.Name, Sink: output, Rules: c.Stdout, Format: format})
	}
	return built, err
}

// Protobuf returns the one of the two such formats that the settings ask for.
func Protobuf(s *settings.Settings) relay.Format {
	if s.ProtobufNumeric == "string" {
		return relay.ProtobufExactNumeric
	}
	return relay.Protobuf
}
