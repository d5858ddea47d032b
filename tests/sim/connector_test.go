package sim

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/ingest/repair"
)

// stalledMirror is fed by a connector that relays nothing.
func (w *world) stalledMirror() repair.Mirror {
	mirror := w.mirror()
	mirror.Relayed, mirror.CatchUp = true, func(context.Context) error { return nil }
	return mirror
}

func TestVerifyDoesNotCountWhatAStalledConnectorHoldsBack(t *testing.T) {
	w := stillWorld(t, 2)
	mirror := w.stalledMirror()
	verify := func() (repair.Result, error) { return w.repairer.Verify(w.ctx, mirror, repair.Request{}) }
	w.source.unread = 1
	found, err := verify()
	require.NoError(t, err, "an equal table needs no connector")
	require.Equal(t, repair.Result{}, found)

	w.update(1, 2, 2)
	_, err = verify()
	require.ErrorContains(t, err, "may only be lag, as the connector has not read the source's log")

	w.source.unread = 0
	found, err = verify()
	require.NoError(t, err)
	require.Contains(t, found.Found(), "1 different; its connector has sent no heartbeat")

	beat, step := time.Now(), time.Duration(0)
	mirror.Heartbeat = func(context.Context) (repair.Heartbeat, error) {
		beat = beat.Add(step)
		return repair.Heartbeat{At: beat}, nil
	}
	_, err = verify()
	require.ErrorContains(t, err, "heartbeats have stopped")

	step = time.Second
	found, err = verify()
	require.NoError(t, err)
	require.Equal(t, repair.Result{Different: 1}, found)
}

func TestAChangeOfKeyThatABackfillOvertookAsksForAnother(t *testing.T) {
	w := stillWorld(t, 2)
	w.source.record(change{&row{id: 1, body: 1}, &row{id: 50, n: 1, body: 1}})
	w.source.record(change{after: &row{id: 1, n: 1, body: 7}})
	_, err := w.repairer.Backfill(w.ctx, w.stalledMirror(), repair.Request{})
	require.NoError(t, err)

	w.calm()
	require.Contains(t, w.writer.TakeRepair(), "a change of key came after a backfill")
	require.Equal(t, repair.Result{Different: 1}, w.backfill(repair.Request{}))
}
