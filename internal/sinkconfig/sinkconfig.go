// Package sinkconfig reads the YAML that routes tables to sinks.
package sinkconfig

import (
	"errors"
	"fmt"

	"github.com/walrelay/walrelay/internal/settings"
	"github.com/walrelay/walrelay/internal/yamlfile"
	"github.com/walrelay/walrelay/pkg/relay"
	"github.com/walrelay/walrelay/pkg/relay/rules"
	"github.com/walrelay/walrelay/pkg/sinks/meilisearch"
	"github.com/walrelay/walrelay/pkg/sinks/redisstream"
)

// Config is the whole file.
type Config struct {
	RedisStream, RedisJSON, NATS, Webhook, Meilisearch, Stdout rules.Rules

	Indexes map[string]meilisearch.IndexSettings
	// Outbox is nil unless the file names its table.
	Outbox         *relay.Outbox
	OutboxMessages redisstream.OutboxConfig
}

// Load reads the file or inline text that the settings give. Without either,
// every sink but Meilisearch takes every table.
func Load(s *settings.Settings) (*Config, error) {
	switch {
	case s.SinkConfigFile != "" && s.SinkConfig != "":
		return nil, errors.New("SINK_CONFIG and SINK_CONFIG_FILE are both set: keep one of them")
	case s.SinkConfig != "":
		return Parse("SINK_CONFIG", []byte(s.SinkConfig), s.MaskHMACKey)
	case s.SinkConfigFile != "":
		content, err := yamlfile.Read(s.SinkConfigFile)
		if err != nil {
			return nil, fmt.Errorf("SINK_CONFIG_FILE: %w", err)
		}
		return Parse(s.SinkConfigFile, content, s.MaskHMACKey)
	default:
		return &Config{Meilisearch: rules.Rules{OnlyListed: true}}, nil
	}
}

// Parse reads a file's content. Its error has a line for every problem, each
// starting with name:line:column.
func Parse(name string, content []byte, hmacKey string) (*Config, error) {
	r, root, err := yamlfile.Parse(name, content)
	if err != nil {
		return nil, err
	}
	config := (&sections{Reader: r, hmacKey: hmacKey}).file(root)
	return config, r.Err()
}
