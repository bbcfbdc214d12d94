package fragment

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/fragment/fragmentpb"
	"github.com/busd/busd/internal/wire"
	"github.com/busd/busd/store"
)

// A message's bytes never change, since other lists may share them. What a rule's
// action or a settlement changes is kept beside them, as an edit.

// maxEditBytes bounds an edit that settlements keep adding to.
const maxEditBytes = 2 * api.MaxHeaderBytes

// difference is the edit that gives a message the fields and properties of another.
func difference(from, to *api.Message) *pb.Edit {
	edit := &pb.Edit{Properties: map[string]*api.Value{}}
	for name, value := range to.Properties {
		if old, had := from.Properties[name]; !had || old != value && !proto.Equal(old, value) {
			edit.Properties[name] = value
		}
	}
	for name := range from.Properties {
		if _, kept := to.Properties[name]; !kept {
			edit.Removed = append(edit.Removed, name)
		}
	}
	slices.Sort(edit.Removed)

	body, before, after := from.Body, from.Properties, to.Properties
	from.Body, from.Properties, to.Properties = nil, nil, nil
	if !proto.Equal(from, to) {
		edit.Fields = to
	}
	edit = edit.CloneVT() // it outlives both
	from.Body, from.Properties, to.Properties = body, before, after
	return edit
}

// withProperties returns a message's edit with more properties set.
func (m message) withProperties(properties map[string]*api.Value) *pb.Edit {
	edit := &pb.Edit{Fields: m.edit().GetFields(), Removed: m.edit().GetRemoved(), Properties: map[string]*api.Value{}}
	maps.Copy(edit.Properties, m.edit().GetProperties())
	maps.Copy(edit.Properties, properties)
	return edit
}

// checkEdit refuses a settlement whose properties do not fit beside those of earlier ones.
func (m message) checkEdit(properties map[string]*api.Value) *api.Error {
	if len(properties) == 0 {
		return nil
	}
	if size := m.withProperties(properties).SizeVT(); size > maxEditBytes {
		return api.ErrTooLarge.Withf("the properties set on the message since it was sent would be %s", api.OverLimit(size, maxEditBytes))
	}
	return nil
}

func (m message) setProperties(properties map[string]*api.Value) {
	if len(properties) > 0 {
		m.setEdit(m.withProperties(properties).CloneVT()) // or the run would pin the log entry
	}
}

// decode decodes a message as its edit leaves it. It was checked when it was sent.
func decode(r store.Reader, encoded []byte, edit *pb.Edit, into *api.Message, wanted wire.Wanted) {
	if err := wire.Decode(encoded, into, wanted); err != nil {
		r.Failf("a stored message is unreadable: %v", err)
	}
	if fields := edit.GetFields(); fields != nil {
		body, properties := into.Body, into.Properties
		into.Reset()
		proto.Merge(into, fields)
		into.Body, into.Properties = body, properties
	}
	for _, name := range edit.GetRemoved() {
		delete(into.Properties, name)
	}
	if len(edit.GetProperties()) > 0 && into.Properties == nil {
		into.Properties = map[string]*api.Value{}
	}
	maps.Copy(into.Properties, edit.GetProperties())
}
