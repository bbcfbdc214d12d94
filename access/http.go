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
	if name, secret, ok := r.BasicAuth(); ok {
		return g.AuthenticateSecret(name, secret)
	}
	entity, path := catalog.Fold(entity), catalog.Fold(strings.Trim(r.URL.Path, "/"))
	return g.authenticate(r.Header.Get("Authorization"), func(scope string) string {
		isPart := strings.HasPrefix(scope, entity+"/") || entity == Namespace && strings.HasPrefix(scope, "$")
		if isPart && strings.HasPrefix(path+"/", scope+"/") {
			return entity
		}
		return scope
	})
}
