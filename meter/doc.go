// Package meter measures traffic: how many messages pass, and under which keys. It
// is not public API.
//
// Nothing here has a timer. A figure ages when it is next written or read, so what
// is idle costs no CPU.
package meter
