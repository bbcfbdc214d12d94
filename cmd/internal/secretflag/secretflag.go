// Package secretflag keeps secrets out of the errors of command lines.
package secretflag

import (
	"errors"

	"github.com/alecthomas/kong"
)

// A Value is a flag's text, which no error quotes.
type Value string

// Decode implements [kong.MapperValue].
func (v *Value) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("secret")
	if err != nil {
		return errors.New("expected a secret; put = before one that begins with a dash")
	}
	*v = Value(token.String())
	return nil
}
