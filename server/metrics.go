package server

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// DefaultMetricsEntities is how many entities have metrics of their own.
const DefaultMetricsEntities = 10_000

// withEntityMetrics joins the two without [prometheus.Gatherers], which would check and sort every series.
func (n *Node) withEntityMetrics(c Config, registry prometheus.Gatherer) prometheus.Gatherer {
	entities := n.broker.EntityMetrics(max(cmp.Or(c.MetricsEntities, DefaultMetricsEntities), 0))
	return prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		general, err := registry.Gather()
		if err != nil {
			return nil, err
		}
		particular, err := entities.Gather()
		return append(general, particular...), err
	})
}
