package main

import (
	"errors"
	"strings"

	"github.com/busd/busd/cmd/internal/secretflag"
	"github.com/busd/busd/secretfile"
	"github.com/busd/busd/server"
)

type securityFlags struct {
	RootKey        *secretflag.Value `placeholder:"KEY" help:"The secret of RootManageSharedAccessKey. It turns authentication on for good, which any address beyond loopback needs."`
	RootKeyFile    string            `placeholder:"FILE" help:"A file that holds the root key, which keeps it out of process listings."`
	TLS            bool              `name:"tls" help:"Serve TLS on loopback too. Any other address implies it."`
	TLSCert        string            `name:"tls-cert" placeholder:"FILE" help:"A PEM certificate chain, read again when it changes. By default busd issues its own, from DIR/tls/ca.pem."`
	TLSKey         string            `name:"tls-key" placeholder:"FILE" help:"The PEM key of --tls-cert."`
	TLSName        []string          `name:"tls-name" placeholder:"NAME" help:"One more host name or address for the certificate that busd issues; repeatable."`
	AllowPlaintext bool              `help:"Let other machines connect without TLS. Only for a network that encrypts by itself."`
}

func (f securityFlags) apply(config *server.Config) (err error) {
	if f.RootKey != nil {
		// Most likely a variable that was never set, and the node would run open.
		if config.RootKey = string(*f.RootKey); config.RootKey == "" && f.RootKeyFile == "" {
			return errors.New("--root-key is empty; give a secret, or leave the flag and BUSD_ROOT_KEY out")
		}
	}
	config.TLS, config.TLSCert, config.TLSKey, config.AllowPlaintext = f.TLS, f.TLSCert, f.TLSKey, f.AllowPlaintext
	for _, name := range f.TLSName {
		config.TLSNames = append(config.TLSNames, strings.TrimSpace(name))
	}
	config.RootKey, err = secretfile.Flag("root-key", config.RootKey, f.RootKeyFile)
	return err
}
