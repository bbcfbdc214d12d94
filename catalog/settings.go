package catalog

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

const maxMetadataChars = 1024

// defaultSettings also says which settings a kind has.
func defaultSettings(kind api.Kind) *api.Settings {
	none := durationpb.New(0)
	s := &api.Settings{TimeToLive: none, AutoDeleteOnIdle: none, Status: new(api.Status_STATUS_ACTIVE), Metadata: new("")}
	if kind != api.Kind_KIND_SUBSCRIPTION {
		proto.Merge(s, &api.Settings{
			Fragments: new(uint32(1)), DedupWindow: none, MaxMessageBytes: new(uint32(1 << 20)), MaxSizeBytes: new(uint64(0)),
			KeyExpr: new(""), Partitioner: new(api.ConsistentHash), Keyless: new(api.RoundRobin), Pins: &api.Pins{}, HotKeys: &api.HotKeys{},
			Regions: &api.Regions{}, RegionBy: new(""), PartitionGroup: new(""),
		})
	} else {
		s.DeadLetterOnFilterError = new(true)
	}
	if kind != api.Kind_KIND_TOPIC {
		proto.Merge(s, &api.Settings{
			LockDuration: durationpb.New(time.Minute), MaxDeliveries: new(uint32(10)), Sessions: new(false), OrderedByKey: new(false),
			DeadLetterOnExpiry: new(false), ForwardTo: new(""), ForwardDeadLettersTo: new(""),
			RetryDelay: none, RetryFactor: new(2.0), RetryMaxDelay: durationpb.New(time.Hour), RetryJitter: new(0.0),
		})
	}
	return s
}

// NewSettings fills in the defaults, and reports every bad value at once.
func NewSettings(kind api.Kind, chosen *api.Settings) (*api.Settings, error) {
	return OverlaySettings(kind, defaultSettings(kind), chosen)
}

// OverlaySettings is like [ChangeSettings], but also changes those that are fixed at creation.
func OverlaySettings(kind api.Kind, old, chosen *api.Settings) (*api.Settings, error) {
	var p problems
	settings := p.overlay(kind, old.CloneVT(), chosen)
	return settings, p.err()
}

// ChangeSettings returns the old settings with those that are set in chosen.
func ChangeSettings(kind api.Kind, old, chosen *api.Settings) (*api.Settings, error) {
	var p problems
	settings := p.overlay(kind, old.CloneVT(), chosen)
	p.unless(settings.GetSessions() == old.GetSessions(), "sessions cannot be turned on or off after creation")
	p.unless(settings.GetOrderedByKey() == old.GetOrderedByKey(), "ordering by key cannot be turned on or off after creation")
	p.unless((settings.DedupWindow.AsDuration() == 0) == (old.DedupWindow.AsDuration() == 0),
		"duplicate detection cannot be turned on or off after creation, since it decides where messages go")
	return settings, p.err()
}

func (p *problems) overlay(kind api.Kind, s, chosen *api.Settings) *api.Settings {
	p.unless(len(chosen.ProtoReflect().GetUnknown()) == 0, "a setting is unknown to this busd; upgrade it")
	// In order of field, which Range does not keep.
	from, into := chosen.CloneVT().ProtoReflect(), s.ProtoReflect()
	for fields, i := into.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		switch field := fields.Get(i); {
		case !from.Has(field):
		case into.Has(field):
			into.Set(field, from.Get(field))
		default:
			p.unless(false, "a "+kind.Noun()+" has no setting "+words(field))
		}
	}

	p.duration("time to live", s.TimeToLive, time.Millisecond, api.MaxDelay)
	p.duration("auto-delete on idle", s.AutoDeleteOnIdle, time.Second, api.MaxDelay)
	p.unless(utf8.ValidString(s.GetMetadata()) && utf8.RuneCountInString(s.GetMetadata()) <= maxMetadataChars,
		"metadata must be text of up to "+showCount(maxMetadataChars)+" characters")
	p.status(kind, s.GetStatus())
	if kind != api.Kind_KIND_SUBSCRIPTION {
		within(p, "fragments", uint64(s.GetFragments()), 1, api.MaxFragments, showCount)
		within(p, "max message size", uint64(s.GetMaxMessageBytes()), 1<<10, api.MaxMessageBytes, showBytes)
		p.duration("dedup window", s.DedupWindow, time.Second, 7*24*time.Hour)
		p.placing(s)
	}
	if kind != api.Kind_KIND_TOPIC {
		p.receiving(s)
	}
	return s
}

var groupName = regexp.MustCompile(`^[A-Za-z0-9._-]{0,128}$`)

func (p *problems) placing(s *api.Settings) {
	p.unless(groupName.MatchString(s.GetPartitionGroup()), "a partition group's name has up to 128 letters, digits and . - _")
	if regions, err := api.FoldRegions(s.GetRegions().GetItems()); err != nil {
		p.unless(false, err.Error())
	} else {
		s.Regions = &api.Regions{Items: regions}
	}
}

func words(field protoreflect.FieldDescriptor) string {
	return strings.ReplaceAll(string(field.Name()), "_", " ")
}

func (p *problems) receiving(s *api.Settings) {
	within(p, "lock duration", s.LockDuration.AsDuration(), time.Second, 24*time.Hour, api.FormatDuration)
	within(p, "max deliveries", uint64(s.GetMaxDeliveries()), 1, math.MaxInt32, showCount)
	p.duration("retry delay", s.RetryDelay, time.Millisecond, api.MaxDelay)
	within(p, "retry max delay", s.RetryMaxDelay.AsDuration(), time.Millisecond, api.MaxDelay, api.FormatDuration)
	within(p, "retry factor", s.GetRetryFactor(), 1, 100, showFraction)
	within(p, "retry jitter", s.GetRetryJitter(), 0, 1, showFraction)
	p.unless(!s.GetSessions() || s.GetForwardTo() == "", "an entity with sessions cannot forward its messages")
	p.unless(!s.GetOrderedByKey() || !s.GetSessions(), "choose sessions or ordering by key; a session is in order already")
	p.unless(!s.GetOrderedByKey() || s.GetForwardTo() == "", "an entity that is ordered by key cannot forward its messages; order the target by key")
}

// duration checks one that may also be 0, for none.
func (p *problems) duration(setting string, value *durationpb.Duration, low, high time.Duration) {
	if d := value.AsDuration(); d != 0 {
		within(p, setting, d, low, high, api.FormatDuration)
	}
}

func (p *problems) status(kind api.Kind, status api.Status) {
	_, known := api.Status_name[int32(status)]
	p.unless(known, "there is no status "+status.String())
	p.unless(kind != api.Kind_KIND_TOPIC || status != api.Status_STATUS_RECEIVE_DISABLED,
		"a topic cannot be receive-disabled; disable its subscriptions")
	p.unless(kind != api.Kind_KIND_SUBSCRIPTION || status != api.Status_STATUS_SEND_DISABLED,
		"a subscription cannot be send-disabled; disable its topic")
}

func showFraction(f float64) string { return strconv.FormatFloat(f, 'g', -1, 64) }
