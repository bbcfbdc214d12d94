package main

import (
	"fmt"
	"io"
	"net"
	"path/filepath"

	"github.com/busd/busd/sas"
	"github.com/busd/busd/server"
)

// printAzureSetup says how Azure's SDKs reach the node. What it prints may be logged, so it holds no secret.
func printAzureSetup(w io.Writer, node *server.Node) {
	if len(node.AzureAddrs()) == 0 {
		return
	}
	address := node.AzureAddrs()[0]
	// 0.0.0.0 cannot be dialled, and TLS clients prefer a name to an address.
	if host, port, _ := net.SplitHostPort(address); host == "127.0.0.1" || net.ParseIP(host).IsUnspecified() {
		address = net.JoinHostPort("localhost", port)
	}
	key, note := sas.Keyless, ""
	if !node.Keyless() {
		key.Secret, note = "YOUR_ROOT_KEY", "With a key in place, they are printed by: busctl connection-string "+address+"\n"
	}
	_, _ = fmt.Fprintf(w, "Connection strings for Azure's SDKs, as for the emulator and with TLS throughout:\n  %s\n  %s\n%s",
		key.ConnectionString(address, true), key.ConnectionString(address, false), note)
	if node.AuthorityFile() == "" {
		return
	}
	path, _ := filepath.Abs(node.AuthorityFile()) // busd has written there, so it has a working directory
	_, _ = fmt.Fprintf(w, `Most admin clients use TLS with either. To trust this node:
  Go and .NET on Linux  SSL_CERT_FILE=%[1]s
  JavaScript            NODE_EXTRA_CA_CERTS=%[1]s
  Python                connection_verify=%[1]q
  Java                  keytool -importcert -cacerts -alias busd -file %[1]q
`, path)
}
