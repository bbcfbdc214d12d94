package catalog

import (
	"cmp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/busd/busd/api"
)

func defaultSettings() *api.QueueSettings {
	return &api.QueueSettings{
		Fragments:       new(uint32(1)),
		LockDuration:    durationpb.New(time.Minute),
		MaxDeliveries:   new(uint32(10)),
		DedupWindow:     durationpb.New(0),
		MaxMessageBytes: new(uint32(1 << 20)),
	}
}

// NewSettings fills in the defaults, and reports every bad value at once.
func NewSettings(chosen *api.QueueSettings) (*api.QueueSettings, error) {
	var p problems
	settings := p.overlay(defaultSettings(), chosen)
	return settings, p.err()
}

// ChangeSettings returns the old settings with those that are set in chosen.
func ChangeSettings(old, chosen *api.QueueSettings) (*api.QueueSettings, error) {
	var p problems
	settings := p.overlay(old.CloneVT(), chosen)
	p.unless(settings.GetFragments() == old.GetFragments(), "the number of fragments is fixed at creation")
	p.unless((settings.DedupWindow.AsDuration() == 0) == (old.DedupWindow.AsDuration() == 0),
		"duplicate detection cannot be turned on or off after creation, since it decides where messages go")
	return settings, p.err()
}

type problems []string

func (p *problems) unless(ok bool, problem string) {
	if !ok {
		*p = append(*p, problem)
	}
}

func (p *problems) err() error {
	if len(*p) == 0 {
		return nil
	}
	return api.ErrInvalidArgument.Withf("%s", strings.Join(*p, "; "))
}

func within[T cmp.Ordered](p *problems, setting string, value, low, high T, show func(T) string) {
	p.unless(low <= value && value <= high, setting+" is "+show(value)+", and must be from "+show(low)+" to "+show(high))
}

func showCount(n uint32) string { return humanize.Comma(int64(n)) }

// showBytes never rounds, or a size just past a limit would read as the limit.
func showBytes(n uint32) string {
	short := humanize.IBytes(uint64(n))
	if exact, _ := humanize.ParseBytes(short); exact == uint64(n) {
		return short
	}
	return showCount(n) + " bytes"
}

func (p *problems) overlay(s, chosen *api.QueueSettings) *api.QueueSettings {
	p.unless(len(chosen.ProtoReflect().GetUnknown()) == 0, "a setting is unknown to this busd; upgrade it")
	chosen.CloneVT().ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		s.ProtoReflect().Set(field, value)
		return true
	})
	within(p, "fragments", s.GetFragments(), 1, api.MaxFragments, showCount)
	within(p, "lock duration", s.LockDuration.AsDuration(), time.Second, 24*time.Hour, api.FormatDuration)
	within(p, "max deliveries", s.GetMaxDeliveries(), 1, 1<<31-1, showCount)
	within(p, "max message size", s.GetMaxMessageBytes(), 1<<10, api.MaxMessageBytes, showBytes)
	if window := s.DedupWindow.AsDuration(); window != 0 {
		within(p, "dedup window", window, time.Second, 7*24*time.Hour, api.FormatDuration)
	}
	return s
}
