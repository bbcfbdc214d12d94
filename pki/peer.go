package pki

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// ErrOtherSecret fails a handshake between nodes of different clusters.
var ErrOtherSecret = errors.New("the other side has a different cluster secret")

// Anyone who connects sees the public key, and can test guesses at the secret
// against it. peerRounds makes each guess cost tens of milliseconds.
const (
	peerRounds = 100_000
	peerSalt   = "busd cluster secret 1"
)

// PeerConfig returns the configuration for both ends of a connection between nodes.
// Each proves that it holds the key that the secret yields; names and clocks play no part.
func PeerConfig(secret string) (*tls.Config, error) {
	if secret == "" {
		return nil, errors.New("the cluster secret is empty")
	}
	seed, err := pbkdf2.Key(sha256.New, secret, []byte(peerSalt), peerRounds, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // VerifyConnection takes the place of the chain
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrOtherSecret
			}
			return nil
		},
	}, nil
}
