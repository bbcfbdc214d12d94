package sas

import (
	"cmp"
	"strings"

	"github.com/busd/busd/api"
)

// A Credential is a key with which to sign tokens, or else one token.
type Credential struct {
	KeyName, Secret string
	// Entity is where the key is, or what to narrow its tokens to. It is empty for the namespace.
	Entity string
	Token  string
}

// AccessKey writes a key in the form that [ParseCredential] reads.
func AccessKey(entity, name, secret string) string {
	text := "SharedAccessKeyName=" + name + ";SharedAccessKey=" + secret
	if entity != "" {
		text += ";EntityPath=" + entity
	}
	return text
}

// ParseCredential reads a connection string, a token, or the bare secret of the
// root key. No secret has a space or semicolon, so the three cannot be confused.
func ParseCredential(text string) (c Credential, err error) {
	text = strings.TrimSpace(text)
	switch scheme, _, spaced := strings.Cut(text, " "); {
	case text == "":
		return c, api.ErrInvalidArgument.Withf("the access key is empty")
	case spaced && strings.EqualFold(scheme, Scheme):
		c.Token = text
	case strings.Contains(text, ";") || spaced:
		c = parseConnectionString(text)
	default:
		c.Secret = text
	}
	if strings.ContainsFunc(c.Token+c.Secret, func(r rune) bool { return r < ' ' || r > '~' }) {
		return Credential{}, api.ErrInvalidArgument.Withf("the access key has a character that is not printable ASCII")
	}
	if (c.Token == "") == (c.Secret == "") {
		return Credential{}, api.ErrInvalidArgument.Withf(
			"the access key must be the root key's secret, a token, or SharedAccessKeyName=NAME;SharedAccessKey=SECRET")
	}
	if c.Token == "" {
		c.KeyName = cmp.Or(c.KeyName, api.RootKey)
	} else if _, err := Parse(c.Token); err != nil {
		return Credential{}, api.ErrInvalidArgument.Withf("%v", err)
	}
	return c, nil
}

// parseConnectionString passes over the parts that are not about access, such as Endpoint.
func parseConnectionString(text string) (c Credential) {
	parts := map[string]*string{
		"sharedaccesskeyname": &c.KeyName, "sharedaccesskey": &c.Secret, "entitypath": &c.Entity, "sharedaccesssignature": &c.Token,
	}
	for part := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(part, "=")
		if into := parts[strings.ToLower(strings.TrimSpace(name))]; into != nil {
			*into = strings.TrimSpace(value)
		}
	}
	return c
}
