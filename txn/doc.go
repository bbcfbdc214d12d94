// Package txn holds the rules of transactions. It is not public API.
//
// A transaction is one command in one fragment, so there is no two-phase commit.
// Until then it is only work that has been collected: by the client, or in a
// node's [Registry].
package txn
