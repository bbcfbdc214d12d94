package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/busd/busd/secretfile"
)

// ReadRoots reads the certificates that a client is to trust.
func ReadRoots(path string) (*x509.CertPool, error) {
	text, err := secretfile.Text(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s has no certificate in PEM form", path)
	}
	return roots, nil
}

// rereadAfter is how stale the files can be at a handshake.
const rereadAfter = time.Second

// Files is a certificate and its key, which are read again as they change.
type Files struct {
	certificatePath, keyPath string
	clock                    clockwork.Clock
	log                      *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	read    time.Time
	// problem is the last one that was logged.
	problem string
}

// LoadFiles reads a certificate chain and its key, both in PEM.
func LoadFiles(certificatePath, keyPath string, clock clockwork.Clock, log *slog.Logger) (_ *Files, err error) {
	f := &Files{certificatePath: certificatePath, keyPath: keyPath, clock: clock, log: log, read: clock.Now()}
	if f.current, err = f.load(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Files) load() (*tls.Certificate, error) {
	chain, err := secretfile.Text(f.certificatePath)
	if err != nil {
		return nil, fmt.Errorf("the TLS certificate: %w", err)
	}
	key, err := secretfile.Text(f.keyPath)
	if err != nil {
		return nil, fmt.Errorf("the TLS key: %w", err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("the certificate %s with the key %s: %w", f.certificatePath, f.keyPath, err)
	}
	return &pair, nil
}

// GetCertificate is for a [tls.Config]. While the files are unusable, as they are
// between the writing of one and the other, it keeps to the last that were good.
func (f *Files) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	f.mu.Lock()
	stale := f.clock.Since(f.read) >= rereadAfter
	if stale {
		f.read = f.clock.Now()
	}
	f.mu.Unlock()
	if stale {
		f.take(f.load()) // unlocked, so that a slow disk holds up only this handshake
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current, nil
}

func (f *Files) take(loaded *tls.Certificate, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		if f.problem != err.Error() {
			f.log.Warn("keeping the last TLS certificate", "cause", err)
		}
		f.problem = err.Error()
		return
	}
	if !bytes.Equal(loaded.Leaf.Raw, f.current.Leaf.Raw) {
		f.log.Info("loaded a new TLS certificate", "expires", loaded.Leaf.NotAfter)
	}
	f.current, f.problem = loaded, ""
}
