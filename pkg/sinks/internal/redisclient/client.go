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

// MaxArguments is the most that one command may have, with its name. It is the limit of ElastiCache Serverless.
const MaxArguments = 3999

const (
	// writeBufferBytes is small enough that Redis parses one part of a batch while the next is written.
	writeBufferBytes = 64 << 10
	// off turns off one of the library's retry counts or timeouts, where 0 would choose its default.
	off = -1
)

var errBadURL = errors.New("not a valid Redis URL: write redis://user:password@host:6379/0, " +
	"or rediss:// for TLS, percent-encoding any special characters in the password")

// Client reaches a single server, a Sentinel's master or a cluster. It connects
// on first use, never retries, and leaves timeouts to the caller's deadline if there is one.
type Client struct {
	redis.UniversalClient
	// undecided holds the URL's options until the server has said whether it is part of a cluster.
	undecided *redis.Options
	seeds     []string
	sockets   sockets
	// unfinished is the sweep of a TRUNCATE that timed out, or nil.
	unfinished *sweep
	// wire is nil until it is first used.
	wire *Wire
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
		return newSentinelClient(rawURL)
	}

	moreNodes := query["addr"]
	query.Del("addr")
	parsed.RawQuery = query.Encode()
	options, err := redis.ParseURL(parsed.String())
	if err != nil {
		return nil, errBadURL
	}
	options.Protocol = 2
	options.MaxRetries = off
	options.DialerRetries = 1
	options.ReadTimeout = off
	options.WriteTimeout = off
	options.ContextTimeoutEnabled = true
	options.WriteBufferSize = writeBufferBytes
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	c := &Client{undecided: new(*options), seeds: append(moreNodes, options.Addr), sockets: sockets{backstop: defaultBackstop}}
	if len(moreNodes) > 0 {
		c.useCluster()
		return c, nil
	}
	options.Dialer = c.sockets.dialer(options.TLSConfig)
	c.use(redis.NewClient(options))
	return c, nil
}

func newSentinelClient(rawURL string) (*Client, error) {
	options, err := redis.ParseFailoverURL(rawURL)
	if err != nil {
		return nil, errBadURL
	}
	c := &Client{sockets: sockets{backstop: defaultBackstop}}
	options.Dialer = c.sockets.dialer(options.TLSConfig)
	options.Protocol = 2
	options.MaxRetries = off
	options.DialerRetries = 1
	options.ReadTimeout = off
	options.WriteTimeout = off
	options.ContextTimeoutEnabled = true
	options.WriteBufferSize = writeBufferBytes
	c.use(redis.NewFailoverClient(options))
	return c, nil
}

func (c *Client) use(client redis.UniversalClient) {
	client.AddHook(&c.sockets)
	c.UniversalClient = client
}

func (c *Client) useCluster() {
	node := c.undecided
	c.undecided = nil
	c.use(redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:                    c.seeds,
		Username:                 node.Username,
		Password:                 node.Password,
		Dialer:                   c.sockets.dialer(node.TLSConfig),
		TLSConfig:                node.TLSConfig, // This makes the client choose each node's TLS port over its plain one.
		Protocol:                 2,
		MaxRetries:               off,
		MaxRedirects:             off, // Following a redirect is a retry too.
		DialerRetries:            1,
		ReadTimeout:              off,
		WriteTimeout:             off,
		ContextTimeoutEnabled:    true,
		WriteBufferSize:          writeBufferBytes,
		MaintNotificationsConfig: node.MaintNotificationsConfig,
	}))
}

// Refresh learns the topology. Call it before the first command and after a failure.
func (c *Client) Refresh(ctx context.Context) error {
	if err := c.detectCluster(ctx); err != nil {
		return err
	}
	if cluster, ok := c.Cluster(); ok {
		cluster.ReloadState(ctx)
	}
	return nil
}

// detectCluster switches to a cluster's client if the one server that the URL names is part of a cluster.
func (c *Client) detectCluster(ctx context.Context) error {
	if c.undecided == nil {
		return nil
	}
	info, err := c.Info(ctx, "cluster").Result()
	if IsReply(err) { // An ACL may forbid INFO alone.
		err = c.Ping(ctx).Err()
	}
	if err != nil {
		return Classify(err)
	}
	if !strings.Contains(info, "cluster_enabled:1") {
		c.undecided = nil
		return nil
	}
	_ = c.Close() // The single server's client has no work in flight.
	c.useCluster()
	return nil
}

// Cluster returns the underlying client if Redis is a cluster.
func (c *Client) Cluster() (cluster *redis.ClusterClient, ok bool) {
	cluster, ok = c.UniversalClient.(*redis.ClusterClient)
	return cluster, ok
}

// Close releases the connections.
func (c *Client) Close() error {
	if c.wire != nil {
		c.wire.Close()
	}
	return c.UniversalClient.Close()
}

// Probe reports whether Redis is answering.
func (c *Client) Probe(ctx context.Context) error { return Classify(c.Ping(ctx).Err()) }
