package redisclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// sockets makes a command end when its context is canceled. The client heeds
// only deadlines, so a hung Redis would otherwise hold up the relay's exit.
type sockets struct {
	backstop time.Duration
	// closes counts the connections that have been closed.
	closes atomic.Int64

	mu   sync.Mutex // guards open
	open []net.Conn
}

// dialer speaks TLS if there is a config, whose ServerName is the URL's host.
func (s *sockets) dialer(config *tls.Config) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, s.backstop)
		defer cancel()
		if config == nil {
			return s.dial(ctx, network, address)
		}

		ownName := config.Clone()
		ownName.ServerName, _, _ = net.SplitHostPort(address)
		conn, err := s.dialTLS(ctx, network, address, ownName)
		if _, misnamed := errors.AsType[x509.HostnameError](err); misnamed && ownName.ServerName != config.ServerName {
			// Clusters and Sentinels often announce nodes by IP, while all of those have the certificate of the URL's host.
			return s.dialTLS(ctx, network, address, config)
		}
		return conn, err
	}
}

func (s *sockets) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialed, err := (&net.Dialer{}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	conn := boundedConn{rawConn: dialed.(rawConn), backstop: s.backstop, closes: &s.closes}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = append(slices.DeleteFunc(s.open, isClosed), conn)
	return conn, nil
}

// dialTLS does not leave the handshake to the first write, because that sets no deadline for reading the server's part.
func (s *sockets) dialTLS(ctx context.Context, network, address string, config *tls.Config) (net.Conn, error) {
	conn, err := s.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	encrypted := tls.Client(conn, config)
	if err := encrypted.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("TLS handshake with %s: %w", address, err)
	}
	return encrypted, nil
}

func isClosed(conn net.Conn) bool {
	raw, err := conn.(syscall.Conn).SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

func (s *sockets) closeOnCancel(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if errors.Is(ctx.Err(), context.Canceled) {
			for _, conn := range s.open {
				_ = conn.Close()
			}
		}
	})
}

func (s *sockets) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s *sockets) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		defer s.closeOnCancel(ctx)()
		return next(ctx, cmd)
	}
}

func (s *sockets) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		defer s.closeOnCancel(ctx)()
		return next(ctx, cmds)
	}
}
