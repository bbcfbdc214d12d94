package access

import (
	"net/http"
	"strings"

	"github.com/busd/busd/catalog"
)

// AuthenticateRequest checks a request's token or, for callers that cannot sign one,
// a key's name and secret by basic authentication.
//
// The request is about an entity or the [Namespace]. Clients sign the URL that they ask
// for, such as that of the entity's messages or rules, so for this one request a token
// for such a part counts as one for the whole.
func (g *Guard) AuthenticateRequest(r *http.Request, entity string) (*Grant, error) {
	return g.counted(g.authenticateRequest(r, entity))
}

// Recognizes reports whether [Guard.AuthenticateRequest] would succeed, and counts no refusal.
func (g *Guard) Recognizes(r *http.Request, entity string) bool {
	_, err := g.authenticateRequest(r, entity)
	return err == nil
}

func (g *Guard) authenticateRequest(r *http.Request, entity string) (*Grant, error) {
	entity, path := catalog.Fold(entity), catalog.Fold(strings.Trim(r.URL.Path, "/"))
	if name, secret, ok := r.BasicAuth(); ok {
		return g.authenticateSecret(name, secret, entity)
	}
	return g.authenticate(r.Header.Get("Authorization"), func(scope string) string {
		isPart := strings.HasPrefix(scope, entity+"/") || entity == Namespace && strings.HasPrefix(scope, "$")
		if isPart && strings.HasPrefix(path+"/", scope+"/") {
			return entity
		}
		return scope
	})
}
