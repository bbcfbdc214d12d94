package catalog

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	"github.com/busd/busd/filter"
)

// ChangeRules returns a subscription's rules, in order of name, with some removed and then some added.
func ChangeRules(old []*api.Rule, remove []string, add []*api.Rule) ([]*api.Rule, error) {
	if n := len(old) - len(remove) + len(add); n > api.MaxRules {
		return nil, api.ErrLimitExceeded.Withf("the subscription would have %d rules, limit is %d", n, api.MaxRules)
	}
	rules := slices.Clone(old)
	find := func(name string) (int, bool) {
		return slices.BinarySearchFunc(rules, Fold(name), func(r *api.Rule, name string) int { return strings.Compare(Fold(r.Name), name) })
	}
	for _, name := range remove {
		at, found := find(name)
		if !found {
			return nil, api.ErrNotFound.Withf("the subscription has no rule %.300q", name)
		}
		rules = slices.Delete(rules, at, at+1)
	}
	for _, rule := range add {
		if err := checkRule(rule); err != nil {
			return nil, err
		}
		at, found := find(rule.Name)
		if found {
			return nil, api.ErrAlreadyExists.Withf("the subscription has a rule %q already", rules[at].Name)
		}
		rules = slices.Insert(rules, at, rule.CloneVT())
	}
	size := 0
	for _, rule := range rules {
		size += rule.SizeVT()
	}
	if size > api.MaxRuleBytes {
		return nil, api.ErrLimitExceeded.Withf("the subscription's rules would be %s", api.OverLimit(size, api.MaxRuleBytes))
	}
	return rules, nil
}

func checkRule(rule *api.Rule) error {
	if Fold(rule.GetName()) != Fold(api.DefaultRule) {
		if err := checkShortName("rule", rule.GetName()); err != nil {
			return err
		}
	}
	// Marshal refuses text that is not UTF-8, which no client could read back.
	_, err := proto.Marshal(rule)
	if err != nil {
		return api.ErrInvalidArgument.Withf("rule %q: %v", rule.Name, err)
	}
	if _, err := filter.Compile(rule); err != nil {
		return api.AsError(err).Withf("rule %q: %v", rule.Name, err)
	}
	return nil
}
