// Package metrics serves the server's figures to Prometheus, and sends the same ones to a DogStatsD agent.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"tarn/ingest/alert"
	"tarn/ingest/freshness"
)

// Metrics works its figures out when it is asked for them. It is safe for concurrent use.
type Metrics struct {
	report  func() *freshness.Report
	alerts  func() []alert.Alert
	process *prometheus.Registry
}

// New returns the metrics of the latest report and of the alerts.
func New(report func() *freshness.Report, alerts func() []alert.Alert) *Metrics {
	m := &Metrics{report: report, alerts: alerts, process: prometheus.NewRegistry()}
	m.process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Serve answers a scrape by an account, with the figures of the tables that it may read.
func (m *Metrics) Serve(w http.ResponseWriter, r *http.Request, mayRead func(database, table string) bool) {
	scrape := prometheus.NewRegistry()
	scrape.MustRegister(collected(m.families(mayRead)))
	promhttp.HandlerFor(prometheus.Gatherers{m.process, scrape}, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

// collected is a prometheus.Collector of figures that are known already.
type collected []family

func (collected) Describe(chan<- *prometheus.Desc) {}

func (c collected) Collect(out chan<- prometheus.Metric) {
	for _, f := range c {
		description, kind := prometheus.NewDesc("tarn_"+f.name, f.help, f.labels, nil), prometheus.GaugeValue
		if f.counter {
			kind = prometheus.CounterValue
		}
		for _, s := range f.samples {
			metric, err := prometheus.NewConstMetric(description, kind, s.value, s.labels...)
			if err != nil {
				metric = prometheus.NewInvalidMetric(description, err)
			}
			out <- metric
		}
	}
}
