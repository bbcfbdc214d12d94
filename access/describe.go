package access

import "github.com/busd/busd/api"

// A Description tells a caller what its own credential is good for.
type Description struct {
	// Key is the key's name, and empty on a keyless node.
	Key string
	// Scope is the folded path that the rights are on, or the [Namespace].
	Scope string
	// Rights include those that Manage implies.
	Rights []api.Right
}

// Describe is for choosing what to offer. Only [Grant.Check] decides what is allowed.
func (g *Grant) Describe() Description {
	d := Description{Key: g.key.GetName(), Scope: g.scope, Rights: g.key.GetRights()}
	if g.Manages() {
		d.Rights = []api.Right{Manage, Send, Listen, Monitor}
	}
	return d
}
