// Package redisclient connects and classifies errors for the Redis sinks.
package redisclient

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Small enough that Redis parses one part of a batch while the next is written.
const writeBufferBytes = 64 << 10

var errBadURL = errors.New("not a valid Redis URL: write redis://user:password@host:6379/0, " +
	"or rediss:// for TLS, percent-encoding any special characters in the password")

// Client reaches a single server, a Sentinel's master or a cluster. It connects
// on first use, never retries, and leaves timeouts to the caller's deadline.
type Client struct {
	redis.UniversalClient
	// ifCluster is set until the server has said whether it is part of a cluster.
	ifCluster *redis.Options
	seeds     []string
	sockets   sockets
}

// New reads a URL, whose master_name parameter means Sentinel and whose addr
// parameters name more Sentinels or cluster nodes. Its errors never quote the URL.
func New(rawURL string) (*Client, error) {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return nil, errBadURL
	}
	query := parsed.Query()
	if query.Has("master_name") {
		options, err := redis.ParseFailoverURL(rawURL)
		if err != nil {
			return nil, errBadURL
		}
		options.Protocol, options.MaxRetries, options.DialerRetries = 2, -1, 1
		options.ReadTimeout, options.WriteTimeout, options.ContextTimeoutEnabled = -1, -1, true
		options.WriteBufferSize = writeBufferBytes
		c := &Client{}
		options.Dialer = c.sockets.dialer(options.TLSConfig)
		c.use(redis.NewFailoverClient(options))
		return c, nil
	}

	more := query["addr"]
	query.Del("addr")
	parsed.RawQuery = query.Encode()
	options, err := redis.ParseURL(parsed.String())
	if err != nil {
		return nil, errBadURL
	}
	options.Protocol, options.MaxRetries, options.DialerRetries = 2, -1, 1
	options.ReadTimeout, options.WriteTimeout, options.ContextTimeoutEnabled = -1, -1, true
	options.WriteBufferSize = writeBufferBytes
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	c := &Client{ifCluster: new(*options), seeds: append(more, options.Addr)}
	if len(more) > 0 {
		c.useCluster()
	} else {
		options.Dialer = c.sockets.dialer(options.TLSConfig)
		c.use(redis.NewClient(options))
	}
	return c, nil
}

func (c *Client) use(client redis.UniversalClient) {
	client.AddHook(&c.sockets)
	c.UniversalClient = client
}

func (c *Client) useCluster() {
	node := c.ifCluster
	c.ifCluster = nil
	c.use(redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: c.seeds, Username: node.Username, Password: node.Password, Dialer: c.sockets.dialer(node.TLSConfig),
		Protocol: 2, MaxRetries: -1, DialerRetries: 1, MaxRedirects: -1, // following a redirect is a retry too
		ReadTimeout: -1, WriteTimeout: -1, ContextTimeoutEnabled: true, WriteBufferSize: writeBufferBytes,
		MaintNotificationsConfig: node.MaintNotificationsConfig,
	}))
}

// Refresh learns the topology. Call it before the first command and after a failure.
func (c *Client) Refresh(ctx context.Context) error {
	if c.ifCluster != nil {
		info, err := c.Info(ctx, "cluster").Result()
		if _, refused := errors.AsType[redis.Error](err); refused { // an ACL may forbid just INFO
			err = c.Ping(ctx).Err()
		}
		if err != nil {
			return Classify(err)
		}
		if !strings.Contains(info, "cluster_enabled:1") {
			c.ifCluster = nil
			return nil
		}
		_ = c.Close() // it has no work in flight
		c.useCluster()
	}
	if cluster, ok := c.Cluster(); ok {
		cluster.ReloadState(ctx)
	}
	return nil
}

// Cluster returns the client of a cluster.
func (c *Client) Cluster() (cluster *redis.ClusterClient, ok bool) {
	cluster, ok = c.UniversalClient.(*redis.ClusterClient)
	return cluster, ok
}

// Probe reports whether Redis is answering.
func (c *Client) Probe(ctx context.Context) error { return Classify(c.Ping(ctx).Err()) }
