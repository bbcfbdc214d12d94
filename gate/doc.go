// Package gate stands between a listening socket and a server. It serves TLS and
// clear text on one port, the second only to this machine. And it bounds what
// strangers, the connections that have shown no credentials yet, can hold.
//
// For servers that share a port, [Serve] accepts connections and a [Handover] passes them on.
package gate
