package catalog

import (
	"cmp"

	"github.com/busd/busd/api"
)

// CheckKey checks all of a new key that does not depend on the others. A secret may be left out.
func CheckKey(k *api.Key) error {
	return cmp.Or(checkKeyName(k.Name), checkRights(k), CheckSecret(orRandom(k.Primary)), CheckSecret(orRandom(k.Secondary)))
}
