package metrics

import (
	"strings"
	"time"
	"unicode"

	"github.com/DataDog/datadog-go/v5/statsd"
)

// SendEvery is how often a Datadog agent flushes its gauges.
const SendEvery = 10 * time.Second

// SendTo sends every metric as a gauge to a DogStatsD agent, at an interval, until stop is called.
func (m *Metrics) SendTo(address string, every time.Duration) (stop func() error, err error) {
	client, err := statsd.New(address, statsd.WithNamespace("tarn."),
		statsd.WithoutTelemetry(), statsd.WithoutClientSideAggregation(), statsd.WithBufferFlushInterval(every))
	if err != nil {
		return nil, err
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(every); ; {
			select {
			case <-ticks:
				m.send(client)
			case <-stopping:
				return
			}
		}
	}()
	return func() error {
		close(stopping)
		<-stopped
		return client.Close()
	}, nil
}

// send ignores faults: the protocol promises no delivery, and the next interval replaces each gauge.
func (m *Metrics) send(client *statsd.Client) {
	for _, f := range m.families(func(string, string) bool { return true }) {
		for _, s := range f.samples {
			tags := make([]string, len(f.labels))
			for i, label := range f.labels {
				tags[i] = label + ":" + strings.Map(tagRune, s.labels[i])
			}
			_ = client.Gauge(f.name, s.value, tags, 1)
		}
	}
	_ = client.Flush()
}

// tagRune keeps a name from ending its tag or its line.
func tagRune(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-./", r) {
		return r
	}
	return '_'
}
