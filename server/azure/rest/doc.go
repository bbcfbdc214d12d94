// Package rest translates Azure Service Bus's HTTP interfaces to and from a
// broker: the ATOM/XML admin API, sending and receiving, and the emulator's /health.
//
// Files:
//
//	requests       server.go route.go guard.go memory.go errors.go websocket.go
//	the admin API  entities.go describe.go rules.go keys.go; its documents in atom.go, xml.go and value.go
//	messaging      send.go receive.go fields.go headers.go spelling.go
package rest
