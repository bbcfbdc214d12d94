package filter

import "github.com/busd/busd/api"

// Selects reports whether the rule's filter matches a message. The error says why it failed on it.
func (r *Rule) Selects(in *Input) (bool, error) {
	if r.filter == nil {
		return true, nil
	}
	e := newEnv(in)
	selected := r.filter.test(&e)
	if selected.failed() {
		return false, selected.failure
	}
	return selected.selects(), nil
}

// storedText describes a field that the broker sets, and that is unset when it is empty.
func storedText(name string, get func(*api.Delivery) string) *field {
	return &field{name: name, get: func(in *Input) value {
		if text := get(in.Stored); text != "" {
			return textValue(text)
		}
		return value{kind: null}
	}}
}
