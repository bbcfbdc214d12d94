// Package rest translates Azure Service Bus's HTTP interfaces to and from a
// broker: the ATOM/XML admin API, sending and receiving, and the emulator's /health.
package rest
