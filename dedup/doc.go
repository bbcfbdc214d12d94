// Package dedup holds the rules of duplicate detection. It is not public API.
//
// A message is a duplicate if one with the same identity was stored less than a
// window ago. Consuming the first copy does not clear its record, and a
// duplicate does not restart the window.
package dedup
