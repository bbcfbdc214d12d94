// Package pki makes and loads the certificates that nodes show to clients and to each other.
package pki
