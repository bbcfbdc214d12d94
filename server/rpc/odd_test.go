package rpc

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/busd/busd/api"
)

// An oddity fills requests with a mix of missing, extreme and live values.
type oddity struct {
	*rand.Rand
	// tokens are those that responses have given, by the name of their field.
	tokens map[protoreflect.Name][][]byte
}

func pick[T any](o oddity, values ...T) T { return values[o.IntN(len(values))] }

func (o oddity) fill(m protoreflect.Message) protoreflect.Message {
	for fields, i := m.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		switch f := fields.Get(i); {
		case f.Name() == "wait":
		case f.Name() == "entity" && o.IntN(20) > 0:
			m.Set(f, protoreflect.ValueOf(pick(o, "q", "t", subscription)))
		case o.IntN(1+fields.Len()/2) > 0 && (f.Kind() != protoreflect.BytesKind || o.IntN(4) == 0):
		case f.IsMap():
			entries := m.Mutable(f).Map()
			entries.Set(o.value(f.MapKey(), nil).MapKey(), o.value(f.MapValue(), entries.NewValue))
		case f.IsList():
			for list, n := m.Mutable(f).List(), o.IntN(3); n >= 0; n-- {
				list.Append(o.value(f, list.NewElement))
			}
		default:
			m.Set(f, o.value(f, func() protoreflect.Value { return m.NewField(f) }))
		}
	}
	return m
}

func (o oddity) value(f protoreflect.FieldDescriptor, empty func() protoreflect.Value) protoreflect.Value {
	number := pick[int64](o, 0, 1, 1, 2, 3, 4, 1<<48|1, -1, math.MaxInt32, math.MinInt64, math.MaxInt64)
	switch f.Kind() {
	case protoreflect.MessageKind:
		return protoreflect.ValueOf(o.fill(empty().Message()))
	case protoreflect.StringKind:
		return protoreflect.ValueOf(pick(o, "", "q", "t", subscription, "x", "1=1", "SET a = 1", "/subscriptions/", "\x00é"))
	case protoreflect.BytesKind:
		return protoreflect.ValueOf(o.token(f.Name()))
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(protoreflect.EnumNumber(number))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(number > 1)
	case protoreflect.Int32Kind, protoreflect.Sint32Kind:
		return protoreflect.ValueOf(int32(number))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOf(uint32(number))
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOf(uint64(number))
	case protoreflect.FloatKind:
		return protoreflect.ValueOf(float32(number))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(pick(o, float64(number), math.NaN()))
	default:
		return protoreflect.ValueOf(number)
	}
}

func (o oddity) token(name protoreflect.Name) []byte {
	if name == "session_token" {
		name = "token"
	}
	if live := o.tokens[name]; len(live) > 0 && o.IntN(4) > 0 {
		return pick(o, live[max(len(live)-3, 0):]...)
	}
	token := make([]byte, pick(o, 0, 1, 16, 16, 24))
	for i := range token {
		token[i] = pick[byte](o, 0, 0, 0, 1, 3, 0xff)
	}
	return token
}

func (o oddity) collect(m protoreflect.Message) {
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case f.IsMap():
		case f.Kind() == protoreflect.BytesKind:
			o.tokens[f.Name()] = append(o.tokens[f.Name()], v.Bytes())
		case f.Message() != nil && !f.IsList():
			o.collect(v.Message())
		case f.Message() != nil:
			o.collect(v.List().Get(0).Message())
		}
		return true
	})
}

func TestOddRequestsBreakNothing(t *testing.T) {
	r := newRig(t)
	r.addSubscription()
	o := oddity{rand.New(rand.NewPCG(1, 2)), map[protoreflect.Name][][]byte{}}
	services := api.File_api_busd_proto.Services()
	for round := range 200 {
		for s := range services.Len() {
			for methods, i := services.Get(s).Methods(), 0; i < methods.Len(); i++ {
				method := methods.Get(i)
				// Those two would leave the others nothing to work on.
				if name := method.Name(); method.IsStreamingClient() || method.IsStreamingServer() || round > 0 && (name == "DeleteEntity" || name == "SetStoreEnabled") {
					continue
				}
				request, response := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
				if round > 0 {
					o.fill(request)
				}
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				err := api.AsError(r.conn.Invoke(ctx, fmt.Sprintf("/%s/%s", services.Get(s).FullName(), method.Name()), request, response))
				cancel()
				require.False(t, err.Is(api.ErrInternal) || err.Is(api.ErrTimeout), "%s {%v}: %v", method.Name(), request, err)
				o.collect(response)
			}
		}
		if round == 0 {
			must(r.broker.SetStoreEnabled(t.Context(), 0, true))
		}
	}
	require.NotEmpty(t, o.tokens["lock_token"], "no request got as far as a message")
	for _, s := range r.broker.ListStores().Stores {
		require.Equal(t, api.StoreState_STORE_STATE_SERVING, s.State, s.Reason)
	}
}
