// Package sas reads and writes shared access signatures and connection strings,
// in the forms that Azure Service Bus has. No error here quotes its input.
package sas
