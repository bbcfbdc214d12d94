package main

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/busd/busd/client"
	"github.com/busd/busd/cmd/internal/secretflag"
	"github.com/busd/busd/secretfile"
)

const defaultServer = "127.0.0.1:7420"

type connectionFlags struct {
	Server        string           `env:"BUSCTL_SERVER" placeholder:"ADDR[,ADDR]" help:"Where busd listens (default: the context in use, or else 127.0.0.1:7420)."`
	Context       string           `env:"BUSCTL_CONTEXT" placeholder:"NAME" help:"A saved context, in place of --server."`
	AccessKey     secretflag.Value `env:"BUSCTL_ACCESS_KEY" placeholder:"KEY" help:"The root key's secret, a key as 'key create' prints it, or a token."`
	AccessKeyFile string           `env:"BUSCTL_ACCESS_KEY_FILE" placeholder:"FILE" help:"A file that holds the access key."`
	CAFile        string           `name:"ca-file" env:"BUSCTL_CA_FILE" placeholder:"FILE" help:"Certificates to trust in place of the system's, such as a node's DIR/tls/ca.pem."`
	Plaintext     bool             `env:"BUSCTL_PLAINTEXT" help:"Never use TLS, even to another machine."`
	Compress      bool             `env:"BUSCTL_COMPRESS" help:"Compress calls and their answers with gzip, for a slow network."`
	RetryFor      duration         `default:"30s" env:"BUSCTL_RETRY_FOR" placeholder:"D" help:"How long to keep trying while busd is out of reach (default ${default})."`
}

func (f connectionFlags) connect(out *output) (*client.Client, error) {
	key, err := secretfile.Flag("access-key", string(f.AccessKey), f.AccessKeyFile)
	if err != nil {
		return nil, err
	}
	options := []client.Option{client.RetryFor(f.RetryFor.Duration), client.Logger(slog.New(noteHandler{out}))}
	if key != "" {
		options = append(options, client.AccessKey(key))
	}
	if f.CAFile != "" {
		options = append(options, client.CAFile(f.CAFile))
	}
	if f.Compress {
		options = append(options, client.Compress())
	}
	if f.Plaintext {
		options = append(options, client.Plaintext())
	}
	return client.New(cmp.Or(f.Server, defaultServer), options...)
}

// advise adds the way out to the error of a command that had no key.
func (f connectionFlags) advise(err error) string {
	if errors.Is(err, client.ErrUnauthenticated) && f.AccessKey == "" && f.AccessKeyFile == "" {
		return "; set BUSCTL_ACCESS_KEY, or give --access-key-file"
	}
	return ""
}
