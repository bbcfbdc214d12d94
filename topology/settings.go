package topology

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

const (
	queue        = api.Kind_KIND_QUEUE
	topic        = api.Kind_KIND_TOPIC
	subscription = api.Kind_KIND_SUBSCRIPTION
)

// A setting ties a key to a field of [api.Settings]. The broker owns its default and range.
type setting struct {
	key   string
	field protoreflect.FieldDescriptor
	kinds []api.Kind
}

var settings = func() []setting {
	fields := (*api.Settings)(nil).ProtoReflect().Descriptor().Fields()
	sending, receiving, all := []api.Kind{queue, topic}, []api.Kind{queue, subscription}, []api.Kind{queue, topic, subscription}
	return []setting{
		{"fragments", fields.ByName("fragments"), sending},
		{"sessions", fields.ByName("sessions"), receiving},
		{"ordered-by-key", fields.ByName("ordered_by_key"), receiving},
		{"lock", fields.ByName("lock_duration"), receiving},
		{"max-deliveries", fields.ByName("max_deliveries"), receiving},
		{"dedup-window", fields.ByName("dedup_window"), sending},
		{"max-message-size", fields.ByName("max_message_bytes"), sending},
		{"max-size", fields.ByName("max_size_bytes"), sending},
		{"ttl", fields.ByName("time_to_live"), all},
		{"dead-letter-on-expiry", fields.ByName("dead_letter_on_expiry"), receiving},
		{"dead-letter-on-filter-error", fields.ByName("dead_letter_on_filter_error"), []api.Kind{subscription}},
		{"auto-delete-on-idle", fields.ByName("auto_delete_on_idle"), all},
		{"forward-to", fields.ByName("forward_to"), receiving},
		{"forward-dead-letters-to", fields.ByName("forward_dead_letters_to"), receiving},
		{"retry-delay", fields.ByName("retry_delay"), receiving},
		{"retry-factor", fields.ByName("retry_factor"), receiving},
		{"retry-max-delay", fields.ByName("retry_max_delay"), receiving},
		{"retry-jitter", fields.ByName("retry_jitter"), receiving},
		{"key-expr", fields.ByName("key_expr"), sending},
		{"partitioner", fields.ByName("partitioner"), sending},
		{"keyless", fields.ByName("keyless"), sending},
		{pinsKey, fields.ByName("pins"), sending},
		{hotKeysKey, fields.ByName("hot_keys"), sending},
		{regionsKey, fields.ByName("regions"), sending},
		{"region-by", fields.ByName("region_by"), sending},
		{"partition-group", fields.ByName("partition_group"), sending},
		{"status", fields.ByName("status"), all},
		{"metadata", fields.ByName("metadata"), all},
	}
}()

func settingKeys(kind api.Kind) (keys []string) {
	for _, s := range settings {
		if slices.Contains(s.kinds, kind) {
			keys = append(keys, s.key)
		}
	}
	return keys
}

// setIn lists the settings that are set.
func setIn(values *api.Settings) []setting {
	return slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return !values.ProtoReflect().Has(s.field) })
}

func (s setting) isSize() bool   { return strings.HasSuffix(s.key, "-size") }
func (s setting) isTarget() bool { return strings.HasPrefix(s.key, "forward-") }
func (s setting) isText() bool   { return s.field.Kind() == protoreflect.StringKind }

func (s setting) copy(into, from *api.Settings) {
	into.ProtoReflect().Set(s.field, from.ProtoReflect().Get(s.field))
}

func (s setting) same(a, b *api.Settings) bool {
	return s.format(a) == s.format(b) || s.isTarget() && strings.EqualFold(s.format(a), s.format(b))
}

// statuses is in the order of [api.Status].
var statuses = []string{"active", "disabled", "send-disabled", "receive-disabled"}

func (s setting) parse(text string) (protoreflect.Value, error) {
	switch {
	case s.isSize():
		return parseSize(s.field, text)
	case s.field.Message() != nil:
		d, err := api.ParseDuration(text)
		return protoreflect.ValueOfMessage(durationpb.New(d).ProtoReflect()), err
	case s.field.Enum() != nil:
		i := slices.IndexFunc(statuses, func(status string) bool { return squash(status) == squash(text) })
		if i < 0 {
			return protoreflect.Value{}, fmt.Errorf("%.130q is not one of %s", text, strings.Join(statuses, ", "))
		}
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(i)), nil
	default:
		return parseScalar(s.field, text)
	}
}

func (s setting) format(values *api.Settings) string {
	switch value := values.ProtoReflect().Get(s.field); {
	case s.isList():
		return s.formatList(values)
	case s.isSize():
		return formatSize(value.Uint())
	case s.field.Message() != nil:
		return api.FormatDuration(value.Message().Interface().(*durationpb.Duration).AsDuration())
	case s.field.Enum() != nil && int(value.Enum()) < len(statuses):
		return statuses[value.Enum()]
	default:
		return value.String()
	}
}

// show is format for a plan, where empty text must be seen.
func (s setting) show(values *api.Settings) string {
	if s.isText() {
		return strconv.Quote(s.format(values))
	}
	return s.format(values)
}

func parseSize(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	if exact, err := parseScalar(field, text); err == nil {
		return exact, nil
	}
	bytes, err := api.ParseSize(text)
	switch {
	case err != nil:
		return protoreflect.Value{}, err
	case field.Kind() == protoreflect.Uint32Kind && bytes > math.MaxUint32:
		return protoreflect.Value{}, fmt.Errorf("%.130q is more than the limit, %s", text, formatSize(api.MaxMessageBytes))
	}
	return parseScalar(field, strconv.FormatUint(bytes, 10))
}

// formatSize never rounds.
func formatSize(bytes uint64) string {
	unit := ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if bytes == 0 || bytes%1024 != 0 {
			break
		}
		bytes, unit = bytes/1024, larger
	}
	return strconv.FormatUint(bytes, 10) + unit
}
