package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

const probeTimeout = 3 * time.Second

type probeCommand struct {
	HTTP string `default:"${http}" placeholder:"ADDR" help:"The node's --http address (default ${default})."`
}

func (probeCommand) Help() string {
	return `It asks /readyz, and needs no key. In a container it finds the node by the same BUSD_HTTP.`
}

func (cmd *probeCommand) Run() error {
	if _, _, err := net.SplitHostPort(cmd.HTTP); err != nil {
		return errors.New("--http must be the node's HTTP address, as HOST:PORT")
	}
	if err := probe(cmd.HTTP); err != nil {
		return err
	}
	fmt.Println("ready")
	return nil
}

func probe(address string) error {
	// A transport of its own, since the default one would go through the environment's proxy.
	web := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: probeTimeout}
	response, err := web.Get("http://" + address + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the node is not ready: /readyz answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
