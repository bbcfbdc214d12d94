package description

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	iso "github.com/sosodev/duration"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

// never is the largest duration of .NET.
const never = "P10675199DT2H48M5.4775807S"

// statuses is in the order of [api.Status].
var statuses = []string{"Active", "Disabled", "SendDisabled", "ReceiveDisabled"}

func readField(s *api.Settings, field protoreflect.FieldDescriptor, text string) error {
	value, err := parseField(field, text)
	if err == nil {
		s.ProtoReflect().Set(field, value)
	}
	return err
}

func parseField(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	switch field.Kind() {
	case protoreflect.BoolKind:
		on, err := ParseBool(text)
		return protoreflect.ValueOfBool(on), err
	case protoreflect.Uint32Kind:
		n, err := parseCount(text, math.MaxInt32)
		return protoreflect.ValueOfUint32(uint32(n)), err
	case protoreflect.MessageKind:
		d, err := parsePeriod(text)
		return protoreflect.ValueOfMessage(durationpb.New(d).ProtoReflect()), err
	case protoreflect.EnumKind:
		i := slices.IndexFunc(statuses, func(status string) bool { return strings.EqualFold(status, strings.TrimSpace(text)) })
		if i < 0 {
			return protoreflect.Value{}, fmt.Errorf("%.130q is not one of %s", text, strings.Join(statuses, ", "))
		}
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(i)), nil
	}
	if field.Name() != "metadata" {
		text = TargetName(text)
	}
	return protoreflect.ValueOfString(text), nil
}

func writeField(s *api.Settings, field protoreflect.FieldDescriptor) string {
	value := s.ProtoReflect().Get(field)
	switch field.Kind() {
	case protoreflect.MessageKind:
		if d := value.Message().Interface().(*durationpb.Duration).AsDuration(); d > 0 {
			return FormatDuration(d)
		}
		return never
	case protoreflect.EnumKind:
		return statuses[value.Enum()]
	default:
		return value.String()
	}
}

// ParseBool reads a boolean of XML or JSON.
func ParseBool(text string) (bool, error) {
	on, err := strconv.ParseBool(strings.TrimSpace(text))
	if err != nil {
		return false, fmt.Errorf("%.130q is not true or false", text)
	}
	return on, nil
}

func parseCount(text string, limit uint64) (uint64, error) {
	n, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 64)
	if err != nil || n < 1 || n > limit {
		return 0, fmt.Errorf("%.130q is not a whole number from 1 to %d", text, limit)
	}
	return n, nil
}

// parsePeriod gives 0 for one past [api.MaxDelay], since each SDK has its own way to write "never".
func parsePeriod(text string) (time.Duration, error) {
	const hoursInYear = 365 * 24
	if p, err := iso.Parse(strings.TrimSpace(text)); err == nil && !p.Negative &&
		(p.Years+p.Months/12)*hoursInYear+(p.Weeks*7+p.Days)*24+p.Hours+p.Minutes/60+p.Seconds/3600 > api.MaxDelay.Hours() {
		return 0, nil
	}
	d, err := api.ParseDuration(text)
	if err != nil || d == 0 {
		return 0, fmt.Errorf("%.130q is not a duration above zero; write one such as PT30S, PT5M or P7D", text)
	}
	return d, nil
}

// FormatDuration writes ISO 8601 with no unit above days, whose length all agree on.
func FormatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	size := d.Abs()
	return (&iso.Duration{
		Negative: d < 0, Days: float64(size / day), Hours: float64(size % day / time.Hour),
		Minutes: float64(size % time.Hour / time.Minute), Seconds: float64(size%time.Minute) / float64(time.Second),
	}).String()
}
