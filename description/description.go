package description

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

const (
	// Partitions is how many fragments EnablePartitioning gives.
	Partitions = 16
	// defaultWindow is Azure's, which it also shows while detection is off.
	defaultWindow = 10 * time.Minute
	// unlimitedMegabytes stands for no limit, which Azure has no way to say.
	unlimitedMegabytes = math.MaxInt32
)

// A Property is one of Azure's, and the setting that it bears on.
type Property struct {
	Name  string
	Field protoreflect.FieldDescriptor
	kinds []api.Kind
	// reset is what the property becomes when an update leaves it out. With nil it stays.
	reset *string
	// read may depend on the settings that are before it in the table.
	read  func(into *api.Settings, text string) error
	write func(*api.Settings) string
}

var properties = func() []Property {
	const queue, topic, subscription = api.Kind_KIND_QUEUE, api.Kind_KIND_TOPIC, api.Kind_KIND_SUBSCRIPTION
	sending, receiving, all := []api.Kind{queue, topic}, []api.Kind{queue, subscription}, []api.Kind{queue, topic, subscription}
	field := (*api.Settings)(nil).ProtoReflect().Descriptor().Fields().ByName
	plain := func(name string, setting protoreflect.Name, kinds []api.Kind, reset *string) Property {
		f := field(setting)
		return Property{name, f, kinds, reset,
			func(s *api.Settings, text string) error { return readField(s, f, text) },
			func(s *api.Settings) string { return writeField(s, f) },
		}
	}
	return []Property{
		{"EnablePartitioning", field("fragments"), sending, nil, readPartitioning,
			func(s *api.Settings) string { return strconv.FormatBool(s.GetFragments() > 1) }},
		{"MaxSizeInMegabytes", field("max_size_bytes"), sending, nil, readMaxSize, writeMaxSize},
		{"MaxMessageSizeInKilobytes", field("max_message_bytes"), sending, nil, readMessageSize,
			func(s *api.Settings) string { return fmt.Sprint(s.GetMaxMessageBytes() >> 10) }},
		{"RequiresDuplicateDetection", field("dedup_window"), sending, nil, readDetection,
			func(s *api.Settings) string { return strconv.FormatBool(s.DedupWindow.AsDuration() > 0) }},
		{"DuplicateDetectionHistoryTimeWindow", field("dedup_window"), sending, nil, readWindow,
			func(s *api.Settings) string { return FormatDuration(cmp.Or(s.DedupWindow.AsDuration(), defaultWindow)) }},
		plain("RequiresSession", "sessions", receiving, nil),
		plain("LockDuration", "lock_duration", receiving, new("PT1M")),
		plain("MaxDeliveryCount", "max_deliveries", receiving, new("10")),
		plain("DefaultMessageTimeToLive", "time_to_live", all, new(never)),
		plain("DeadLetteringOnMessageExpiration", "dead_letter_on_expiry", receiving, new("false")),
		plain("DeadLetteringOnFilterEvaluationExceptions", "dead_letter_on_filter_error", []api.Kind{subscription}, new("true")),
		plain("AutoDeleteOnIdle", "auto_delete_on_idle", all, new(never)),
		plain("ForwardTo", "forward_to", receiving, new("")),
		plain("ForwardDeadLetteredMessagesTo", "forward_dead_letters_to", receiving, new("")),
		plain("Status", "status", all, new("Active")),
		plain("UserMetadata", "metadata", all, new("")),
	}
}()

// Properties lists those that a kind of entity has.
func Properties(kind api.Kind) []Property {
	return slices.DeleteFunc(slices.Clone(properties), func(p Property) bool { return !slices.Contains(p.kinds, kind) })
}

// A Description holds the text of properties, by name.
type Description map[string]string

// Of describes an entity.
func Of(e *api.Entity) Description {
	d := Description{}
	for _, p := range Properties(e.Kind) {
		d[p.Name] = p.write(e.Settings)
	}
	return d
}

// A Mistake is a value that cannot be read. The broker checks the ranges of those that can.
type Mistake struct {
	Property string
	Cause    error
}

func (m Mistake) String() string { return m.Property + ": " + m.Cause.Error() }

// Settings gives those of a new entity. It ignores what is not a property of that kind.
func (d Description) Settings(kind api.Kind) (_ *api.Settings, mistakes []Mistake) {
	s := &api.Settings{}
	for _, p := range Properties(kind) {
		if text, given := d[p.Name]; given {
			if err := p.read(s, text); err != nil {
				mistakes = append(mistakes, Mistake{p.Name, err})
			}
		}
	}
	return s, mistakes
}

// Changes gives the settings that make an entity fit the description. A property that
// is sent back as it was read changes nothing, though it may show a setting inexactly.
func (d Description) Changes(old *api.Entity) (_ *api.Settings, mistakes []Mistake) {
	s := &api.Settings{Fragments: old.Settings.Fragments, DedupWindow: old.Settings.DedupWindow}
	for _, p := range Properties(old.Kind) {
		text, given := d[p.Name]
		if !given && p.reset != nil {
			text, given = *p.reset, true
		}
		if was := p.write(old.Settings); !given || text == was || IsTarget(p.Name) && strings.EqualFold(TargetName(text), was) {
			continue
		}
		if err := p.read(s, text); err != nil {
			mistakes = append(mistakes, Mistake{p.Name, err})
		}
	}
	return s, mistakes
}

// IsTarget reports whether a property names an entity to forward to.
func IsTarget(property string) bool { return strings.HasPrefix(property, "Forward") }

// TargetName reads a forward target, which is a name or an absolute URL.
func TargetName(text string) string {
	text = strings.TrimSpace(text)
	if u, err := url.Parse(text); err == nil && u.Host != "" && u.Path != "" {
		text = u.Path
	}
	return strings.Trim(text, "/")
}

func readPartitioning(s *api.Settings, text string) error {
	on, err := ParseBool(text)
	if on != (s.GetFragments() > 1) || s.Fragments == nil {
		s.Fragments = new(uint32(1))
		if on {
			*s.Fragments = Partitions
		}
	}
	return err
}

// Azure takes the size of one partition, and shows that of them all.
func readMaxSize(s *api.Settings, text string) error {
	megabytes, err := parseCount(text, unlimitedMegabytes)
	s.MaxSizeBytes = new(megabytes % unlimitedMegabytes << 20 * uint64(max(s.GetFragments(), 1)))
	return err
}

func writeMaxSize(s *api.Settings) string {
	if s.GetMaxSizeBytes() == 0 {
		return fmt.Sprint(unlimitedMegabytes)
	}
	return fmt.Sprint(min((s.GetMaxSizeBytes()-1)>>20+1, unlimitedMegabytes))
}

func readMessageSize(s *api.Settings, text string) error {
	kilobytes, err := parseCount(text, api.MaxMessageBytes>>10)
	s.MaxMessageBytes = new(uint32(max(kilobytes, 1) << 10))
	return err
}

func readDetection(s *api.Settings, text string) error {
	on, err := ParseBool(text)
	window := cmp.Or(s.DedupWindow.AsDuration(), defaultWindow)
	if !on {
		window = 0
	}
	s.DedupWindow = durationpb.New(window)
	return err
}

func readWindow(s *api.Settings, text string) error {
	window, err := parsePeriod(text)
	if err == nil && s.DedupWindow.AsDuration() > 0 {
		s.DedupWindow = durationpb.New(cmp.Or(window, api.MaxDelay)) // "never" is out of range, and not "off"
	}
	return err
}
