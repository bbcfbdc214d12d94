// Package busd is a message broker with Azure Service Bus's semantics.
//
// Programs use package client to talk to a broker, and package server to embed
// one. Package api is the contract between them.
package busd

//go:generate go tool -modfile=tools/go.mod buf generate
