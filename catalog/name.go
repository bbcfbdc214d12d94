package catalog

import (
	"cmp"
	"strings"

	"github.com/busd/busd/api"
)

// Fold gives the form under which names are compared: they ignore case.
func Fold(name string) string { return strings.ToLower(name) }

// CheckName applies Azure's rules to the name of an entity.
func CheckName(name string) error {
	if topic, subscription, ok := api.SplitSubscription(name); ok {
		return cmp.Or(checkPath(topic), checkShortName("subscription", subscription))
	}
	return checkPath(name)
}

// checkShortName checks the name of a subscription within its topic, or of a rule.
func checkShortName(of, name string) error {
	if len(name) > api.MaxShortNameChars || strings.Contains(name, "/") {
		return api.ErrInvalidArgument.Withf("bad %s name %.300q: it can have up to %d characters, and no slash", of, name, api.MaxShortNameChars)
	}
	return checkPath(name)
}

func checkPath(name string) error {
	if name == "" {
		return api.ErrInvalidArgument.Withf("the name is empty")
	}
	if len(name) > api.MaxNameChars {
		return api.ErrInvalidArgument.Withf("the name has %d characters, limit is %d", len(name), api.MaxNameChars)
	}
	invalid := func(rule string, args ...any) error {
		return api.ErrInvalidArgument.Withf("bad name %q: "+rule, append([]any{name}, args...)...)
	}
	for _, c := range name {
		if !alphanumeric(c) && !strings.ContainsRune(".-_~/", c) {
			return invalid("%q is not allowed; use ASCII letters, digits and . - _ ~ /", c)
		}
	}
	// Wider than Azure documents, but frameworks make names such as Fault--Shop/Order--.
	if !alphanumeric(rune(name[0])) && name[0] != '_' || strings.ContainsAny(name[len(name)-1:], "./") {
		return invalid("it must begin with a letter, digit or _, and cannot end with . or /")
	}
	segments := strings.Split(Fold(name), "/")
	for i, segment := range segments {
		// A name is also a path in URLs and addresses, and must stand for itself there.
		if segment == "" || segment == "." || segment == ".." {
			return invalid("a part between slashes cannot be empty, . or ..")
		}
		if segment == "subscriptions" && i > 0 && i < len(segments)-1 {
			return invalid("/subscriptions/ is kept for the address of a subscription")
		}
	}
	return nil
}

func alphanumeric(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
