package query

import (
	"context"
	"slices"
	"time"

	"tarn/catalog"
	"tarn/catalog/spark"
)

// engineVariable names the connection on which a session's queries run. Empty is this server.
const engineVariable = "tarn_engine"

const sweepEvery = 5 * time.Minute

// sparkConnection returns a connection that whoever runs ctx's statement may use.
func (e *Engine) sparkConnection(ctx context.Context, name string) (spark.Connection, error) {
	stored, err := UsableConnection(ctx, name)
	if err != nil {
		return spark.Connection{}, err
	} else if stored.Type != spark.Type {
		return spark.Connection{}, newError(codeBadVariableValue, "Connection '%s' has the type %s, and an engine needs the type %s", stored.Name, stored.Type, spark.Type)
	}
	return spark.ParseConnection(stored.Options)
}

// sweepSpark deletes, until the engine closes, what queries on Spark left in the lake when their server ended.
func (e *Engine) sweepSpark() {
	wait := sweepEvery
	if slices.ContainsFunc(e.catalog.Connections(), func(name string) bool {
		connection, _ := e.catalog.Connection(name) // its type is known even if its options are not
		return connection.Type == spark.Type
	}) {
		wait = 0
	}
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-time.After(wait):
		}
		if e.catalog.MayRun(catalog.StewardGroup) != nil {
			wait = min(2*wait+time.Second, sweepEvery) // a server that has just started may be about to take over
			continue
		}
		wait = sweepEvery
		if err := spark.Sweep(e.ctx, e.files.Store(), time.Now()); err != nil && e.ctx.Err() == nil {
			e.logger.Warn("files that queries on Spark left behind were not deleted", "error", err)
		}
	}
}
