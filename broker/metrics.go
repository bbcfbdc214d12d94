package broker

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/busd/busd/api"
	"github.com/busd/busd/store"
)

type metrics struct {
	stored, duplicates, refused, delivered prometheus.Counter
	transactions, ruleErrors               prometheus.Counter
	settledBy                              []prometheus.Counter // by action

	commitSeconds *prometheus.HistogramVec
	commitBytes   *prometheus.CounterVec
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

	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		f.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
	}
	gauge("busd_catalog_up", "1 while the catalog is serving.", nil, func() float64 {
		return oneIf(b.catalogStore.Status().State == store.Serving)
	})
	for _, slot := range b.stores {
		labels := prometheus.Labels{"store": slot.name()}
		gauge("busd_store_up", "1 while a store is serving.", labels, func() float64 { return oneIf(slot.leader.Load() != nil) })
		gauge("busd_store_full", "1 while the disk guard refuses a store's sends.", labels, func() float64 {
			return oneIf(slot.describe().State == api.StoreState_STORE_STATE_FULL)
		})
		gauge("busd_store_disk_free_bytes", "Free space on a store's disk.", labels, func() float64 {
			return float64(slot.describe().DiskFreeBytes)
		})
		gauge("busd_store_message_bytes", "Size of the messages in a store.", labels, func() float64 {
			return float64(slot.describe().MessageBytes)
		})
	}
	return m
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
