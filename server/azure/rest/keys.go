package rest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/busd/busd/api"
	"github.com/busd/busd/catalog"
)

// An entity's keys are its authorization rules.

// rightNames is in the order of [api.Right].
var rightNames = []string{"", "Send", "Listen", "Manage"}

// readKeys checks all that it can, so that a mistake changes nothing.
func readKeys(kind api.Kind, rules *element) (keys []*api.Key, _ error) {
	switch n := len(rules.all()); {
	case n > 0 && kind == subscription:
		return nil, api.ErrInvalidArgument.Withf("a subscription has no authorization rules; those of its topic cover it")
	case n > api.MaxKeysEach:
		return nil, api.ErrLimitExceeded.Withf("there are %d authorization rules, limit is %d", n, api.MaxKeysEach)
	}
	for _, rule := range rules.all() {
		text := func(name string) string { return strings.TrimSpace(rule.child(name).value()) }
		k := &api.Key{Name: text("KeyName"), Primary: text("PrimaryKey"), Secondary: text("SecondaryKey")}
		for _, right := range rule.child("Rights").all() {
			i := slices.Index(rightNames, strings.TrimSpace(right.text))
			if i < 1 {
				return nil, api.ErrInvalidArgument.Withf("the right %.40q is not Send, Listen or Manage", right.text)
			}
			k.Rights = append(k.Rights, api.Right(i))
		}
		k.Rights = spelledOut(k.Rights)
		if err := catalog.CheckKey(k); err != nil {
			return nil, err
		}
		if catalog.FindKey(keys, k.Name) != nil {
			return nil, api.ErrInvalidArgument.Withf("two authorization rules have the name %q", k.Name)
		}
		keys = append(keys, k)
	}
	return keys, nil
}

// spelledOut sorts rights, and lists those that Manage includes, as .NET's SDK insists.
func spelledOut(rights []api.Right) []api.Right {
	if slices.Contains(rights, api.Right_RIGHT_MANAGE) {
		return []api.Right{api.Right_RIGHT_SEND, api.Right_RIGHT_LISTEN, api.Right_RIGHT_MANAGE}
	}
	return slices.Compact(slices.Sorted(slices.Values(rights)))
}

func writeKeys(keys []*api.Key) *element {
	rules := parent("AuthorizationRules")
	for _, k := range keys {
		rights := parent("Rights")
		for _, right := range spelledOut(k.Rights) {
			rights.add(leaf("AccessRights", rightNames[right]))
		}
		rules.add(parent("AuthorizationRule",
			leaf("ClaimType", "SharedAccessKey"), leaf("ClaimValue", "None"), rights,
			leaf("CreatedTime", formatTime(k.CreatedAt.AsTime())), leaf("ModifiedTime", formatTime(k.UpdatedAt.AsTime())),
			leaf("KeyName", k.Name), leaf("PrimaryKey", k.Primary), leaf("SecondaryKey", k.Secondary),
		).with("i:type", "SharedAccessAuthorizationRule"))
	}
	return rules
}

func (c *call) keysOf(entity string) ([]*api.Key, error) {
	keys, _, err := c.Broker.Keys()
	if err != nil {
		return nil, err
	}
	return keys.Of(entity), nil
}

// replaceKeys leaves alone what is the same, so that its tokens stay valid. A secret that is left out stays too.
func (c *call) replaceKeys(entity string, wanted []*api.Key) error {
	old, err := c.keysOf(entity)
	if err != nil {
		return err
	}
	stays := func(was, k *api.Key) bool {
		return was != nil && k != nil && slices.Equal(spelledOut(was.Rights), k.Rights)
	}
	for _, was := range old {
		if !stays(was, catalog.FindKey(wanted, was.Name)) {
			if _, err := c.Broker.DeleteKey(&api.DeleteKeyRequest{Entity: entity, Name: was.Name}); err != nil {
				return err
			}
		}
	}
	for _, k := range wanted {
		was := catalog.FindKey(old, k.Name)
		k.Primary, k.Secondary = cmp.Or(k.Primary, was.GetPrimary()), cmp.Or(k.Secondary, was.GetSecondary())
		if stays(was, k) {
			err = c.changeSecrets(was, k)
		} else {
			_, err = c.Broker.CreateKey(&api.CreateKeyRequest{Entity: entity, Name: k.Name, Rights: k.Rights, Primary: k.Primary, Secondary: k.Secondary})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// changeSecrets sets the secondary first, since a rotation moves the old primary there.
func (c *call) changeSecrets(was, k *api.Key) (err error) {
	if k.Secondary != was.Secondary {
		_, err = c.Broker.RegenerateKey(&api.RegenerateKeyRequest{Entity: was.Entity, Name: k.Name, Secondary: true, Secret: k.Secondary})
	}
	if err == nil && k.Primary != was.Primary {
		_, err = c.Broker.RegenerateKey(&api.RegenerateKeyRequest{Entity: was.Entity, Name: k.Name, Secret: k.Primary})
	}
	return err
}
