package pipeline_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/ingest/spec"
)

func TestRegistryOutageIsWaitedOutAndRejectsNothing(t *testing.T) {
	w := newWorld(t)
	var down atomic.Bool
	registry := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			response.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		const schema = `{"type":"record","name":"item","fields":[{"name":"id","type":"long"},{"name":"v","type":"string"}]}`
		_ = json.NewEncoder(response).Encode(map[string]string{"schema": schema}) // the client reports a short answer
	}))
	defer registry.Close()
	w.connect(options{"brokers": w.cluster.ListenAddrs()[0], "registry_url": registry.URL})
	w.topic(items, 1)
	w.put(mirror(options{"format": "avro", "envelope": "none", "key": "id"}))
	avro := func(schemaID, id byte) string {
		return "null | " + string([]byte{0, 0, 0, 0, schemaID, 2 * id, 2, 'a'})
	}

	w.produce(items, avro(1, 1))
	w.sync()
	down.Store(true)
	w.produce(items, avro(1, 2), avro(2, 3), avro(1, 4))
	require.Contains(t, w.reaches(spec.Retrying).LastError, "registry")
	w.shows("items", "1 a", "2 a")

	down.Store(false)
	w.shows("items", "1 a", "2 a", "3 a", "4 a")
	w.sync()
	require.Empty(t, w.rejects("items"))
	require.Zero(t, w.reaches(spec.Running).Restarts)
}
