package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/busd/busd/client"
	"github.com/busd/busd/secretfile"
)

const (
	rootKeyFile       = "root.key"
	clusterSecretFile = "cluster.key"
	monitorKeyName    = "prometheus"
	monitorKeyFile    = monitorKeyName + ".key"
	authorityFile     = "ca.pem"
)

type secretsCommand struct {
	Init    secretsInitCommand    `cmd:"" help:"Make root.key and cluster.key in a directory, where they are missing."`
	Monitor secretsMonitorCommand `cmd:"" help:"Put a key that can only read /metrics in a directory, with the authority to trust."`
}

type secretsInitCommand struct {
	Dir string `arg:"" help:"The directory, which is made if need be."`
}

func (secretsInitCommand) Help() string {
	return `The files are for --root-key-file and --cluster-secret-file. One that exists is never changed.`
}

func (cmd *secretsInitCommand) Run() error {
	return withSecretDir(cmd.Dir, func(dir secretDir) error {
		for _, name := range []string{rootKeyFile, clusterSecretFile} {
			if _, err := dir.ensure(name); err != nil {
				return err
			}
		}
		fmt.Printf("%s and %s are in %s.\n", rootKeyFile, clusterSecretFile, cmd.Dir)
		return nil
	})
}

type secretsMonitorCommand struct {
	Dir         string `arg:"" help:"The directory, which is made if need be."`
	Server      string `default:"${listen}" placeholder:"ADDR[,ADDR]" help:"Where busd listens (default ${default})."`
	RootKeyFile string `required:"" placeholder:"FILE" help:"A file that holds the root key."`
}

func (secretsMonitorCommand) Help() string {
	return `It makes the key "prometheus" unless that exists, and writes its secret to prometheus.key. It trusts tls/ca.pem of a node's --data, and copies that to ca.pem.`
}

func (cmd *secretsMonitorCommand) Run(cli *commands) error {
	rootKey, err := secretfile.Flag("root-key", "", cmd.RootKeyFile)
	if err != nil {
		return err
	}
	authorityPath := filepath.Join(cli.Data, "tls", authorityFile)
	authority, err := secretfile.Text(authorityPath)
	if err != nil {
		return fmt.Errorf("--data must be the directory of a node that issues its own certificate: %w", err)
	}
	c, err := client.New(cmd.Server, client.AccessKey(rootKey), client.CAFile(authorityPath))
	if err != nil {
		return err
	}
	defer c.Close()

	return withSecretDir(cmd.Dir, func(dir secretDir) error {
		key, err := monitorKey(context.Background(), c.Keys(""))
		// Rotating the root key must not keep Prometheus from starting.
		if _, missing := os.Stat(dir.path(monitorKeyFile)); missing == nil && errors.Is(err, client.ErrUnauthenticated) {
			fmt.Printf("The root key is refused, so %s is left as it is.\n", monitorKeyFile)
			return nil
		}
		if err != nil {
			return err
		}
		if err := errors.Join(dir.write(authorityFile, authority), dir.write(monitorKeyFile, []byte(key.Primary+"\n"))); err != nil {
			return err
		}
		fmt.Printf("%s and %s are in %s.\n", monitorKeyFile, authorityFile, cmd.Dir)
		return nil
	})
}

func monitorKey(ctx context.Context, keys client.Keys) (*client.Key, error) {
	key, err := keys.Create(ctx, monitorKeyName, client.RightMonitor)
	if errors.Is(err, client.ErrAlreadyExists) {
		key, err = keys.Get(ctx, monitorKeyName)
	}
	if err == nil && !slices.Equal(key.Rights, []client.Right{client.RightMonitor}) {
		return nil, fmt.Errorf("key %q has other rights than monitor; delete it, and it is made anew", monitorKeyName)
	}
	return key, err
}
