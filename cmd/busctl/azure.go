package main

import (
	"fmt"
	"net"
	"strings"

	"github.com/busd/busd/sas"
	"github.com/busd/busd/secretfile"
)

type connectionStringCommand struct {
	Address  string `arg:"" placeholder:"HOST:PORT" help:"Where clients reach an --azure port."`
	Emulator bool   `help:"Add UseDevelopmentEmulator=true, with which AMQP goes without TLS."`
}

func (connectionStringCommand) Help() string {
	return `The string holds --access-key, and is made here, without asking busd. Example:

	busctl connection-string bus.internal:5671 --access-key-file worker.key`
}

func (cmd *connectionStringCommand) Validate() error {
	if host, port, _ := net.SplitHostPort(cmd.Address); host == "" || port == "" || strings.ContainsAny(cmd.Address, "/; ") {
		return fmt.Errorf("bad address %q: write host:port, such as localhost:5672", cmd.Address)
	}
	return nil
}

func (cmd *connectionStringCommand) Run(cli *commands, out *output) error {
	text, err := secretfile.Flag("access-key", string(cli.AccessKey), cli.AccessKeyFile)
	if err != nil {
		return err
	}
	key := sas.Keyless
	if text != "" {
		if key, err = sas.ParseCredential(text); err != nil {
			return err
		}
	}
	text = key.ConnectionString(cmd.Address, cmd.Emulator)
	return out.result(map[string]string{"connection_string": text}, linef("%s", text))
}
