package broker

import (
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/busd/busd/api"
	"github.com/busd/busd/meter"
)

// Entities' series are built directly. A registry would hash, check and sort 100,000 of them at every scrape.

type labels []*dto.LabelPair

func label(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

func entityLabels(name string, kind api.Kind) labels {
	return labels{label("entity", name), label("kind", kind.Noun())}
}

func (l labels) with(another *dto.LabelPair) labels { return append(slices.Clip(l), another) }

type family struct{ *dto.MetricFamily }

func (f family) add(l labels, value float64) {
	m := &dto.Metric{Label: l}
	if f.GetType() == dto.MetricType_COUNTER {
		m.Counter = &dto.Counter{Value: &value}
	} else {
		m.Gauge = &dto.Gauge{Value: &value}
	}
	f.Metric = append(f.Metric, m)
}

// entitySeries are those of one scrape.
type entitySeries struct {
	messages, bytes, oldest       family
	events                        [len(meter.Counts{})]family
	fragmentBacklog, fragmentSent family
	skew, hottestKey, unnamed     family
	all                           []*dto.MetricFamily
}

func newEntitySeries() *entitySeries {
	s := &entitySeries{}
	declare := func(kind dto.MetricType) func(name, help string) family {
		return func(name, help string) family {
			s.all = append(s.all, &dto.MetricFamily{Name: &name, Help: &help, Type: &kind})
			return family{s.all[len(s.all)-1]}
		}
	}
	gauge, counter := declare(dto.MetricType_GAUGE), declare(dto.MetricType_COUNTER)
	s.messages = gauge("busd_entity_messages", "Messages in the fragments that this node leads, by state.")
	s.bytes = gauge("busd_entity_bytes", "Size of those messages, and of session state.")
	s.oldest = gauge("busd_entity_oldest_message_age_seconds", "Age of the oldest of those messages that is active or locked.")
	s.events = [...]family{
		meter.Sent:         counter("busd_entity_sent_total", "Messages stored or, for a subscription, copied to it."),
		meter.Delivered:    counter("busd_entity_delivered_total", "Deliveries, prefetched ones included."),
		meter.Completed:    counter("busd_entity_completed_total", "Messages completed, received and deleted, or forwarded."),
		meter.Abandoned:    counter("busd_entity_abandoned_total", "Deliveries abandoned, by a receiver or because the lock expired."),
		meter.LockExpired:  counter("busd_entity_locks_expired_total", "Deliveries whose lock expired."),
		meter.DeadLettered: counter("busd_entity_dead_lettered_total", "Messages dead-lettered, for any reason."),
		meter.Expired:      counter("busd_entity_expired_total", "Messages whose time to live ran out."),
	}
	s.skew = gauge("busd_entity_skew_ratio", "The busiest fragment's rate of sends over the mean.")
	s.hottestKey = gauge("busd_entity_hottest_key_ratio", "The share of recent sends that had the most frequent key.")
	s.fragmentBacklog = gauge("busd_fragment_backlog_messages", "Active and locked messages in a fragment that this node leads.")
	s.fragmentSent = counter("busd_fragment_sent_total", "Messages stored in a fragment.")
	s.unnamed = gauge("busd_entities_without_series", "Entities past --metrics-entities, which are summed as "+others+".")
	return s
}

func (s *entitySeries) families() []*dto.MetricFamily {
	return slices.DeleteFunc(s.all, func(f *dto.MetricFamily) bool { return len(f.Metric) == 0 })
}

var states = []struct {
	label *dto.LabelPair
	count func(*api.Counts) uint64
	// always is for those that have a series even at 0.
	always bool
}{
	{label("state", "active"), (*api.Counts).GetActive, true},
	{label("state", "dead_letter"), (*api.Counts).GetDeadLetter, true},
	{label("state", "locked"), (*api.Counts).GetLocked, false},
	{label("state", "scheduled"), (*api.Counts).GetScheduled, false},
	{label("state", "deferred"), (*api.Counts).GetDeferred, false},
	{label("state", "retrying"), (*api.Counts).GetRetrying, false},
	{label("state", "transfer"), (*api.Counts).GetTransfer, false},
	{label("state", "transfer_dead_letter"), (*api.Counts).GetTransferDeadLetter, false},
}

// backlog takes nil for an entity that is empty and idle.
func (s *entitySeries) backlog(l labels, stats *api.Stats) {
	for _, state := range states {
		if n := state.count(stats.GetCounts()); n > 0 || state.always {
			s.messages.add(l.with(state.label), float64(n))
		}
	}
	if stats != nil {
		s.bytes.add(l, float64(stats.Counts.Bytes))
		s.oldest.add(l, stats.OldestAgeSeconds)
	}
}

func (s *entitySeries) traffic(l labels, counts meter.Counts) {
	for event, n := range counts {
		s.events[event].add(l, float64(n))
	}
}
