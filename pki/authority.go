package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"regexp"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
)

const (
	day = 24 * time.Hour
	// An authority is never replaced, since every client would have to be told.
	authorityLife = 50 * 365 * day
	issuedLife    = 90 * day
	renewBefore   = 30 * day
	// backdate allows for clients whose clocks are behind.
	backdate = day
)

// An Authority is a certificate in DER, and its key in PKCS #8.
type Authority struct{ Certificate, PrivateKey []byte }

// NewAuthority makes an authority.
func NewAuthority(now time.Time) (Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Authority{}, err
	}
	template := &x509.Certificate{
		// Each has a name of its own, so that a client can trust several.
		Subject:   pkix.Name{CommonName: "busd authority " + rand.Text()[:8]},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Authority{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return Authority{certificate, private}, err
}

// PEM is the certificate, for clients to trust.
func (a Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate})
}

func (a Authority) issue(names []string, now time.Time) (*tls.Certificate, error) {
	parent, err := x509.ParseCertificate(a.Certificate)
	if err != nil {
		return nil, err
	}
	signer, err := x509.ParsePKCS8PrivateKey(a.PrivateKey)
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "busd"}, NotBefore: now.Add(-backdate), NotAfter: now.Add(issuedLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(certificate)
	return &tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key, Leaf: leaf}, err
}

var hostName = regexp.MustCompile(`^(\*\.)?([\w-]{1,63}\.)*[\w-]{1,63}$`)

// CheckName refuses what cannot be a name in a certificate.
func CheckName(name string) error {
	if net.ParseIP(name) == nil && (len(name) > 253 || !hostName.MatchString(name)) {
		return fmt.Errorf("%.300q is not a host name or IP address; write it in ASCII, with no port", name)
	}
	return nil
}

// An Issuer keeps a certificate for some names current.
type Issuer struct {
	Names []string
	// Authority fails while it is not known.
	Authority func() (Authority, error)
	Clock     clockwork.Clock

	mu      sync.Mutex
	current *tls.Certificate
}

// GetCertificate is for a [tls.Config].
func (i *Issuer) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	now := i.Clock.Now()
	if c := i.current; c != nil && now.After(c.Leaf.NotBefore) && now.Before(c.Leaf.NotAfter.Add(-renewBefore)) {
		return c, nil
	}
	authority, err := i.Authority()
	if err != nil {
		return nil, err
	}
	issued, err := authority.issue(i.Names, now)
	if err == nil {
		i.current = issued
	}
	return issued, err
}
