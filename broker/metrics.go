package broker

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/busd/busd/api"
	"github.com/busd/busd/cluster"
)

type metrics struct {
	stored, duplicates, refused, delivered prometheus.Counter
	transactions, ruleErrors               prometheus.Counter
	settledBy                              []prometheus.Counter // by action

	commitSeconds *prometheus.HistogramVec
	commitBytes   *prometheus.CounterVec

	gauge func(name, help string, labels prometheus.Labels, value func() float64)
}

func newMetrics(b *Broker) *metrics {
	f := promauto.With(b.opts.Metrics)
	counters := func(name, help, label string) *prometheus.CounterVec {
		return f.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	sent := counters("busd_messages_sent_total", "Messages sent to entities that exist, by result.", "result")
	m := &metrics{
		stored: sent.WithLabelValues("stored"), duplicates: sent.WithLabelValues("duplicate"), refused: sent.WithLabelValues("failed"),
		delivered: f.NewCounter(prometheus.CounterOpts{
			Name: "busd_messages_delivered_total", Help: "Messages handed to receivers, prefetched ones included.",
		}),
		transactions: f.NewCounter(prometheus.CounterOpts{Name: "busd_transactions_total", Help: "Transactions committed."}),
		ruleErrors:   f.NewCounter(prometheus.CounterOpts{Name: "busd_rule_errors_total", Help: "Times that a subscription's rule failed on a message."}),
		commitBytes:  counters("busd_store_commit_bytes_total", "Bytes committed to a store's log.", "store"),
		commitSeconds: f.NewHistogramVec(prometheus.HistogramOpts{
			Name: "busd_store_commit_seconds", Help: "Time to sync and apply one log entry.",
			Buckets: prometheus.ExponentialBuckets(100e-6, 4, 9),
		}, []string{"store"}),
	}
	settled := counters("busd_messages_settled_total", "Locks ended by receivers, by action.", "action")
	for action := range len(api.Action_name) {
		name := strings.ToLower(strings.TrimPrefix(api.Action(action).String(), "ACTION_"))
		m.settledBy = append(m.settledBy, settled.WithLabelValues(name))
	}

	m.gauge = func(name, help string, labels prometheus.Labels, value func() float64) {
		f.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
	}
	m.gauge("busd_catalog_up", "1 while the catalog is serving.", nil, func() float64 {
		return oneIf(b.cluster.Group(cluster.Catalog).Standing().Route != nil)
	})
	m.gauge("busd_nodes_unreachable", "Nodes of the cluster that this one cannot reach.", nil, func() float64 {
		reached, _ := b.cluster.Contacts()
		return float64(max(len(b.cluster.Layout().GetNodes())-1-len(reached), 0))
	})
	return m
}

func (m *metrics) watch(slot *storeSlot) {
	gauge := func(name, help string, value func() float64) {
		m.gauge(name, help, prometheus.Labels{"store": slot.Name()}, value)
	}
	gauge("busd_store_up", "1 while a store is serving.", func() float64 { return oneIf(slot.Standing().Route != nil) })
	gauge("busd_store_led", "1 while this node leads a store.", func() float64 { return oneIf(slot.leader.Load() != nil) })
	gauge("busd_store_full", "1 while the disk guard refuses a store's sends.", func() float64 { return oneIf(slot.Standing().Full) })
	gauge("busd_store_disk_free_bytes", "Free space on the disk of a store's leader.", func() float64 { return float64(slot.Describe().DiskFreeBytes) })
	gauge("busd_store_message_bytes", "Size of the messages in a store.", func() float64 { return float64(slot.Describe().MessageBytes) })
	gauge("busd_store_voters_up", "A store's voting replicas that are open and in reach.", func() (up float64) {
		for _, r := range slot.Describe().Replicas {
			up += oneIf(r.Voter && r.State == api.StoreState_STORE_STATE_SERVING)
		}
		return up
	})
	gauge("busd_store_lag_entries", "How far a store's slowest replica is behind its leader.", func() (lag float64) {
		for _, r := range slot.Describe().Replicas {
			lag = max(lag, float64(r.Lag))
		}
		return lag
	})
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (m *metrics) sent(stored, duplicates, refused int) {
	m.stored.Add(float64(stored))
	m.duplicates.Add(float64(duplicates))
	m.refused.Add(float64(refused))
}

func (m *metrics) rulesFailed(n int) { m.ruleErrors.Add(float64(n)) }

func (m *metrics) settled(byAction []int) {
	for action, n := range byAction {
		m.settledBy[action].Add(float64(n))
	}
}

func (m *metrics) committed(label string) func(int, time.Duration) {
	seconds, bytes := m.commitSeconds.WithLabelValues(label), m.commitBytes.WithLabelValues(label)
	return func(size int, took time.Duration) {
		seconds.Observe(took.Seconds())
		bytes.Add(float64(size))
	}
}
