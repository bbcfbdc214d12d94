package filter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/busd/busd/api"
)

const ruleNameProperty = "RuleName"

// A statement is SET, or with no value, REMOVE.
type statement struct {
	source
	target *property
	value  expression
}

// edit gives the copy that an action makes of a message, without its body.
func edit(original *env, action []statement) (*api.Message, error) {
	m := header(original.Message)
	e := &env{Input: original.Input, properties: properties{values: m.Properties}, subscription: original.subscription, rule: original.rule}
	e.Message = m
	for _, s := range action {
		if err := s.run(e); err != nil {
			return nil, fmt.Errorf("%v: %w", s.source, err)
		}
	}
	e.properties.remove(ruleNameProperty)
	e.properties.set(ruleNameProperty, textValue(e.rule).store())

	switch size := m.SizeVT(); {
	case m.Id == "" && original.Message.Id != "":
		return nil, errors.New("the action leaves the message without an id")
	case m.SessionId != nil && m.PartitionKey != "" && m.PartitionKey != *m.SessionId:
		return nil, fmt.Errorf("after the action, session id %.130q and partition key %.130q differ", *m.SessionId, m.PartitionKey)
	case size > api.MaxHeaderBytes:
		return nil, fmt.Errorf("after the action, the size of the fields and properties is %s", api.OverLimit(size, api.MaxHeaderBytes))
	}
	return detach(m)
}

// header gives a shallow copy of m with no body, and its own map of properties.
func header(m *api.Message) *api.Message {
	h := &api.Message{Properties: make(map[string]*api.Value, len(m.Properties)+2)}
	maps.Copy(h.Properties, m.Properties)
	m.ProtoReflect().Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		if f.Name() != "body" && f.Name() != "properties" {
			h.ProtoReflect().Set(f, v)
		}
		return true
	})
	return h
}

// detach copies even the strings, which a clone would leave in the buffer that m was decoded from.
func detach(m *api.Message) (*api.Message, error) {
	encoded, err := m.MarshalVT()
	if err != nil {
		return nil, err
	}
	detached := &api.Message{}
	return detached, detached.UnmarshalVTUnsafe(encoded)
}

func (s *statement) run(e *env) error {
	v := value{kind: null}
	if s.value != nil {
		var err error
		if v, err = s.value.eval(e); err != nil || v.kind == missing {
			return err
		}
	}
	switch {
	case s.target.field != nil:
		return s.target.field.set(e.Message, v)
	case s.value == nil:
		e.properties.remove(s.target.name)
	default:
		spelling, old, _ := e.properties.find(s.target.name)
		e.properties.set(spelling, cmp.Or(v.convert(old), v.store()))
	}
	return nil
}
