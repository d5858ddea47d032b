package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/catalog"
)

func TestConnectionsAreSealed(t *testing.T) {
	l := newLake(t)
	unlocked := func(key string) *catalog.Catalog {
		c := l.open()
		c.Unlock(key)
		return c
	}
	bus := catalog.Connection{Name: "Bus", Type: "kafka", Options: map[string]string{"password": "planted-secret"}}
	require.NoError(t, unlocked("right").PutConnection(t.Context(), bus))
	for _, key := range l.keys("") {
		data, err := l.store.Get(t.Context(), key)
		require.NoError(t, err)
		require.NotContains(t, string(data), "planted-secret")
	}
	got, err := unlocked("right").Connection("BUS")
	require.NoError(t, err)
	require.Equal(t, bus, got)

	wrong := unlocked("wrong")
	got, err = wrong.Connection("bus")
	require.ErrorIs(t, err, catalog.ErrWrongKey)
	require.ErrorContains(t, err, "TARN_KEY")
	require.Equal(t, catalog.Connection{Name: "Bus", Type: "kafka"}, got)

	// After a lost key, the way on is to give the options again.
	other := catalog.Connection{Name: "other", Type: "kafka"}
	require.ErrorIs(t, wrong.PutConnection(t.Context(), other), catalog.ErrWrongKey)
	require.NoError(t, wrong.PutConnection(t.Context(), bus))
	require.NoError(t, wrong.PutConnection(t.Context(), other))
	require.Equal(t, []string{"Bus", "other"}, wrong.Connections())
}

func TestPipelines(t *testing.T) {
	l := newLake(t)
	c := l.open()
	c.Unlock("key")
	p := catalog.Pipeline{Name: "Feed", Connection: "BUS", Into: "raw", Options: map[string]string{"topics": "a"}}
	require.ErrorIs(t, c.PutPipeline(t.Context(), p), catalog.ErrNotFound)
	require.NoError(t, c.PutConnection(t.Context(), catalog.Connection{Name: "bus", Type: "kafka"}))
	require.NoError(t, c.PutPipeline(t.Context(), p))
	require.NoError(t, c.SetPipelineState(t.Context(), "feed", []byte(`{"at":1}`)))
	require.ErrorIs(t, c.DropConnection(t.Context(), "bus"), catalog.ErrInUse)

	first, err := c.Pipeline("feed")
	require.NoError(t, err)
	first.Options["topics"] = "b"
	require.Equal(t, "a", c.Pipelines()[0].Options["topics"])

	p.Name, p.Options = "FEED", first.Options
	require.NoError(t, c.PutPipeline(t.Context(), p))
	require.Equal(t, []catalog.Pipeline{first}, l.open().Pipelines())
	require.Equal(t, `{"at":1}`, string(l.open().PipelineState("Feed")))

	require.NoError(t, c.DropPipeline(t.Context(), "feed"))
	require.Nil(t, c.PipelineState("feed"))
	require.ErrorIs(t, c.SetPipelineState(t.Context(), "feed", []byte(`1`)), catalog.ErrNotFound)
	require.NoError(t, c.DropConnection(t.Context(), "bus"))
}
