package server

import (
	"time"

	"tarn/ingest/mart"
	"tarn/sqlfuncs"
	"tarn/storage/memory"
)

// martHeldShare is the part of --memory, in percent, that each set of rows which a refresh holds may take.
const martHeldShare = 6

// prepareMarts needs the engine and the job runner. The manager that it returns has not been started.
func (s *Server) prepareMarts(budget *memory.Budget, state string) *mart.Manager {
	marts := mart.NewManager(mart.Config{
		Catalog: s.catalog, Engine: s.engine, Jobs: s.jobs, Budget: budget, HeldBytes: share(s.config.Memory, martHeldShare),
		StateDir: state, Now: time.Now, Logger: s.config.Logger,
	})
	sqlfuncs.RegisterMarts(s.engine, marts)
	return marts
}
