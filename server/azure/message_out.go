package azure

import (
	"math"
	"sync"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/busd/busd/amqp"
	"github.com/busd/busd/api"
)

const reasonKey, descriptionKey = "DeadLetterReason", "DeadLetterErrorDescription"

// never is the expiry that Azure gives a message without a time to live.
var never = time.Date(9999, 12, 31, 23, 59, 59, 999e6, time.UTC)

var states = [...]int32{
	api.MessageState_MESSAGE_STATE_DEFERRED: 1, api.MessageState_MESSAGE_STATE_SCHEDULED: 2, api.MessageState_MESSAGE_STATE_RETRYING: 2,
}

// A manner is how a message is being handed out.
type manner int

const (
	// pushed is over a link, where the delivery's tag is the lock token.
	pushed manner = iota
	// fetched is in a reply, where an annotation is.
	fetched
	peeked
)

// A rendering writes deliveries as AMQP messages.
type rendering struct {
	amqp.Encoder
	m api.Message
	// kept is what m.Amqp holds.
	kept amqp.Message
	// basicTypes is set for the Go SDK, which gets as text or binary the values that it cannot use.
	basicTypes bool
}

var renderings = sync.Pool{New: func() any { return &rendering{} }}

func (c *connection) newRendering() *rendering {
	r := renderings.Get().(*rendering)
	r.basicTypes = c.isGoSDK()
	return r
}

func (r *rendering) free() {
	if r.m.Reset(); cap(r.Buffer) <= batchBytes {
		r.kept = amqp.Message{}
		renderings.Put(r)
	}
}

// render returns bytes that are valid until the next call.
func (r *rendering) render(d *api.Delivery, how manner) []byte {
	r.Buffer = r.Buffer[:0]
	r.m.Reset()
	_ = r.m.UnmarshalVTUnsafe(d.EncodedMessage) // it was checked when it was sent
	if r.kept.Parse(r.m.Amqp) != nil {          // any client can set these bytes
		r.kept = amqp.Message{}
	}
	if kept := &r.kept; r.basicTypes {
		kept.DeliveryAnnotations, kept.Annotations = annotationsForGo(kept.DeliveryAnnotations), annotationsForGo(kept.Annotations)
		kept.Footer = annotationsForGo(kept.Footer)
	}
	enqueued, expires := time.UnixMicro(d.EnqueuedUnixMicros), never
	if d.ExpiresUnixMicros != 0 {
		expires = time.UnixMicro(d.ExpiresUnixMicros)
	} else if r.m.TimeToLive != nil {
		expires = enqueued.Add(r.m.TimeToLive.AsDuration())
	}

	r.header(d, how, expires.Sub(enqueued))
	r.deliveryAnnotations(d, how)
	r.annotations(d)
	r.properties(enqueued, expires)
	r.applicationProperties(d)
	r.body()
	r.MapSection(amqp.SectionFooter, r.kept.Footer)
	return r.Buffer
}

func (r *rendering) header(d *api.Delivery, how manner, life time.Duration) {
	earlier := d.DeliveryCount
	if how != peeked && earlier > 0 {
		earlier--
	}
	r.Composite(amqp.SectionHeader, func() {
		r.Value(r.kept.Header[amqp.Durable])
		r.Value(r.kept.Header[amqp.Priority])
		r.Uint(uint32(min(max(life.Milliseconds(), 1), math.MaxUint32)))
		r.Null()
		r.Uint(earlier)
	})
}

func (r *rendering) deliveryAnnotations(d *api.Delivery, how manner) {
	withToken := how == fetched && len(d.LockToken) > 0
	if !withToken && r.kept.DeliveryAnnotations.IsNull() {
		return
	}
	r.Describe(amqp.SectionDeliveryAnnotations)
	r.Map(func() {
		if writeForeign(&r.Encoder, r.kept.DeliveryAnnotations); withToken {
			r.Symbol(lockTokenKey)
			r.UUID([16]byte(d.LockToken))
		}
	})
}

func (r *rendering) annotations(d *api.Delivery) {
	r.Describe(amqp.SectionAnnotations)
	r.Map(func() {
		writeForeign(&r.Encoder, r.kept.Annotations)
		r.Symbol(sequenceKey)
		r.Long(int64(d.Sequence))
		r.Symbol(enqueuedKey)
		r.Time(time.UnixMicro(d.EnqueuedUnixMicros))
		if state := states[d.State]; state != 0 {
			r.Symbol(stateKey)
			r.Int(state)
		}
		if d.LockedUntilUnixMicros != 0 {
			r.Symbol(lockedUntilKey)
			r.Time(time.UnixMicro(min(d.LockedUntilUnixMicros, never.UnixMicro())))
		}
		if d.EnqueuedSequence != 0 {
			r.Symbol(enqueuedSequenceKey)
			r.Long(int64(d.EnqueuedSequence))
		}
		if d.DeadLetterSource != "" {
			r.Symbol(deadLetterSourceKey)
			r.String(d.DeadLetterSource)
		}
		if r.m.PartitionKey != "" {
			r.Symbol(partitionKeyKey)
			r.String(r.m.PartitionKey)
		}
		if r.m.ScheduledAt != nil {
			r.Symbol(scheduledKey)
			r.Time(r.m.ScheduledAt.AsTime())
		}
	})
}

func (r *rendering) properties(enqueued, expires time.Time) {
	r.Composite(amqp.SectionProperties, func() {
		for place, field := range textFields(&r.m) {
			switch kept := r.kept.Properties[place]; {
			case place == amqp.AbsoluteExpiryTime:
				r.Time(expires)
			case place == amqp.CreationTime && kept.IsNull():
				r.Time(enqueued)
			case field == nil && place == amqp.GroupID:
				r.Null()
			case field == nil || !kept.IsNull() && textOf(kept) == *field:
				r.Value(kept)
			case *field == "" && place != amqp.GroupID:
				r.Null()
			case place == amqp.ContentType:
				r.Symbol(*field)
			default:
				r.String(*field)
			}
		}
	})
}

func (r *rendering) applicationProperties(d *api.Delivery) {
	r.setText(reasonKey, d.DeadLetterReason)
	r.setText(descriptionKey, d.DeadLetterDescription)
	if len(r.m.Properties) == 0 {
		return
	}
	r.Describe(amqp.SectionApplicationProperties)
	r.Map(func() {
		for key, original := range r.kept.ApplicationProperties.Pairs() {
			name := key.Text()
			if name == reasonKey || name == descriptionKey || r.basicTypes && (original.Type() == amqp.Described || !goDecodes(original)) {
				continue
			}
			if then, _ := readValue(original); proto.Equal(then, r.m.Properties[name]) {
				delete(r.m.Properties, name)
				r.String(name)
				r.Value(original)
			}
		}
		for name, value := range r.m.Properties {
			r.String(name)
			r.value(value)
		}
	})
}

func (r *rendering) value(value *api.Value) {
	switch value.GetKind().(type) {
	case *api.Value_Char, *api.Value_Decimal, *api.Value_Uri, *api.Value_Duration:
		if r.basicTypes {
			_, text := api.FormatValue(value)
			r.String(text)
			return
		}
	}
	writeValue(&r.Encoder, value)
}

// setText sets a property unless text is empty. One that is there already is made a string, or the Go SDK would panic.
func (r *rendering) setText(name, text string) {
	if own, has := r.m.Properties[name]; text == "" && has && own.GetKind() != nil {
		_, text = api.FormatValue(own)
	} else if text == "" {
		delete(r.m.Properties, name)
		return
	}
	if r.m.Properties == nil {
		r.m.Properties = map[string]*api.Value{}
	}
	r.m.Properties[name] = api.ValueOf(text)
}

func (r *rendering) body() {
	switch body, form := r.m.Body, r.m.BodyForm; {
	case form == api.BodyForm_BODY_FORM_AMQP_STRING && utf8.Valid(body):
		r.Describe(amqp.SectionValue)
		r.String(string(body))
	case form == api.BodyForm_BODY_FORM_AMQP_BINARY:
		r.Describe(amqp.SectionValue)
		r.Binary(body)
	case form == api.BodyForm_BODY_FORM_AMQP_SECTIONS && isBody(body) && !r.basicTypes:
		r.Buffer = append(r.Buffer, body...)
	case form == api.BodyForm_BODY_FORM_AMQP_SECTIONS && isBody(body) && goDecodesBody(body):
		for kind, content := range amqp.Body(body).Sections() {
			r.Describe(kind) // by its number, since the Go SDK does not know its name
			r.Value(content)
		}
	default:
		r.Describe(amqp.SectionData)
		r.Binary(body)
	}
}

func isBody(encoded []byte) bool {
	var m amqp.Message
	return m.Parse(encoded) == nil && len(m.Body) == len(encoded)
}

// dotNetOrder turns a lock token into a delivery tag, or back: the SDKs read a tag as .NET lays out a GUID.
func dotNetOrder(b [16]byte) [16]byte {
	b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7] = b[3], b[2], b[1], b[0], b[5], b[4], b[7], b[6]
	return b
}
