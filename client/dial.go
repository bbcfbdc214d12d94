package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/busd/busd/api"
	"github.com/busd/busd/pki"
)

// CAFile trusts the certificates in a PEM file, in place of the system's. A node
// that makes its own has it in DIR/tls/ca.pem. It holds for loopback too.
func CAFile(path string) Option {
	return func(c *Client) {
		roots, err := pki.ReadRoots(path)
		if err != nil {
			c.badOption = ErrInvalidArgument.Withf("the CA file: %v", err)
		}
		c.tls = &tls.Config{RootCAs: roots}
	}
}

// TLS sets all of how a broker's certificate is checked. It holds for loopback too.
func TLS(config *tls.Config) Option { return func(c *Client) { c.tls = config.Clone() } }

// Plaintext never uses TLS, so that tokens and messages cross the network in clear.
// It is for a network that encrypts by itself, and a node with --allow-plaintext.
func Plaintext() Option { return func(c *Client) { c.plaintext = true } }

// Compress has calls and their answers compressed with gzip. It saves bandwidth
// on a slow network, and costs both ends much processor time.
func Compress() Option { return func(c *Client) { c.compressor = gzip.Name } }

// splitAddresses reads host:port, or several with commas between them.
func splitAddresses(list string) (addresses []string, _ error) {
	for one := range strings.SplitSeq(list, ",") {
		one = strings.TrimSpace(one)
		if strings.Contains(one, ";") {
			return nil, ErrInvalidArgument.Withf("the address is a connection string; write host:port, and give that string as the access key")
		}
		if _, port, err := net.SplitHostPort(one); err != nil || port == "" || strings.Contains(one, "/") {
			return nil, ErrInvalidArgument.Withf("bad address %q: write host:port, such as localhost:7420", one)
		}
		addresses = append(addresses, one)
	}
	return addresses, nil
}

// program names this process in the broker's list of connections. A header must be ASCII.
func program() string {
	path, _ := os.Executable() // the name is only a hint
	return fmt.Sprintf("%s[%d]", url.PathEscape(filepath.Base(path)), os.Getpid())
}

// dial returns a connection to the first of some addresses that answers. It connects on first use.
func (c *Client) dial(among []string, connected func(address string, socket net.Conn)) (*grpc.ClientConn, error) {
	var state resolver.State
	for _, one := range among {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: one})
	}
	addresses := manual.NewBuilderWithScheme("busd")
	addresses.InitialState(state)

	conn, err := grpc.NewClient("busd:///"+url.PathEscape(among[0]), append(c.tokens.dialOptions(),
		grpc.WithResolvers(addresses),
		grpc.WithNoProxy(),
		grpc.WithUserAgent(program()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			socket, err := c.connect(ctx, address)
			if err == nil {
				connected(address, socket)
			}
			return socket, err
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // connect has seen to TLS
		experimental.WithBufferPool(api.Buffers),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(api.Codec{}), grpc.MaxCallRecvMsgSize(api.MaxFrameBytes), grpc.UseCompressor(c.compressor)),
		grpc.WithStaticStreamWindowSize(api.StreamWindowBytes),
		grpc.WithStaticConnWindowSize(api.ConnectionWindowBytes),
		grpc.WithReadBufferSize(api.SocketBufferBytes),
		grpc.WithWriteBufferSize(api.SocketBufferBytes),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: minBackoff, Multiplier: 1.3, Jitter: 0.2, MaxDelay: maxBackoff},
			MinConnectTimeout: min(max(c.retryFor, 2*time.Second), 10*time.Second),
		}),
	)...)
	if err != nil {
		return nil, ErrInvalidArgument.Withf("bad address %q: %v", among[0], err)
	}
	if c.tokens.renewable() {
		go c.tokens.keepFresh(c.open, conn)
	}
	return conn, nil
}

// connect opens a socket that a token may cross. Another machine must prove who it
// is. A loopback port is trusted as it is, but may lead into a container, where
// busd sees another machine and insists on TLS; so TLS is tried there first.
func (c *Client) connect(ctx context.Context, address string) (net.Conn, error) {
	var dialer net.Dialer
	raw, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil || c.plaintext {
		return raw, err
	}
	reached := raw.RemoteAddr().(*net.TCPAddr)
	local := c.tls == nil && reached.IP.IsLoopback()
	config := &tls.Config{InsecureSkipVerify: local}
	if c.tls != nil {
		config = c.tls.Clone()
	}
	if config.NextProtos = []string{"h2"}; config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address) // dial has checked it
	}
	secured := tls.Client(raw, config)
	if err = secured.HandshakeContext(ctx); err == nil {
		return secured, nil
	}
	_ = raw.Close()
	if local {
		return dialer.DialContext(ctx, "tcp", reached.String()) // not by name, which might now lead elsewhere
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, fmt.Errorf("%w (trust the node's DIR/tls/ca.pem with --ca-file or client.CAFile; busd --tls-name adds a name)", err)
	}
	return nil, fmt.Errorf("the TLS handshake failed: %w", err)
}
