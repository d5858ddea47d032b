package web

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/catalog/query"
	"tarn/ingest/freshness"
)

const (
	allRows = math.MaxInt
	// recentRows is the length of the lists of alerts, commits, rejects and jobs.
	recentRows = 10
)

// screenReader is for the fixed statements that an open page repeats.
func (s *site) screenReader(ctx context.Context, v visitor) *reader {
	in := s.newReader(ctx, v, query.Client{Unlogged: true})
	in.bytesLeft = math.MaxInt // a verdict on a part of the tables would be wrong
	return in
}

// Each part of a screen fails by itself, so that a missing grant hides only that part.
func (s *site) overview(w http.ResponseWriter, r *http.Request, v visitor) error {
	in := s.screenReader(r.Context(), v)
	defer in.session.Close()
	return reply(w, map[string]any{
		"now": s.Now(),
		"tables": in.read(allRows, `SELECT table_schema, table_name, state, lag_seconds, freshness_seconds, changes_per_second,
			newest_row_at, reason, pipeline FROM tarn.freshness`),
		"alerts": in.read(recentRows, `SELECT severity, summary, detail, started_at, delivery_error
			FROM tarn.alerts WHERE state = 'firing' ORDER BY severity, started_at DESC`),
	})
}

func (s *site) lineage(w http.ResponseWriter, r *http.Request, v visitor) error {
	in := s.screenReader(r.Context(), v)
	defer in.session.Close()
	return reply(w, map[string]any{
		"edges":  in.read(allRows, "SELECT from_kind, from_schema, from_name, to_kind, to_schema, to_name FROM tarn.lineage"),
		"states": in.read(allRows, "SELECT table_schema, table_name, state FROM tarn.freshness"),
	})
}

func (s *site) marts(w http.ResponseWriter, r *http.Request, v visitor) error {
	in := s.screenReader(r.Context(), v)
	defer in.session.Close()
	return reply(w, map[string]any{"now": s.Now(), "marts": in.read(allRows, "SHOW MARTS")})
}

func (s *site) requestedTable(r *http.Request, v visitor) (catalog.Table, error) {
	def, exists := s.Catalog.Table(r.FormValue("database"), r.FormValue("name"))
	if !exists || !v.mayRead(def.Database, def.Name) {
		return def, refusal{http.StatusNotFound, "there is no such table, or your account may not read it"}
	}
	return def, nil
}

// readAbout reads the rows of a system table that describe one table.
func (r *reader) readAbout(def catalog.Table, rowsMax int, selectFrom, order string) result {
	return r.read(rowsMax, selectFrom+" WHERE table_schema = ? AND table_name = ? "+order, def.Database, def.Name)
}

// commits is the part of a table's page that reads the lake, and so can be slow. It changes only with the table's version.
func (s *site) commits(w http.ResponseWriter, r *http.Request, v visitor) error {
	def, err := s.requestedTable(r, v)
	if err != nil {
		return err
	}
	in := s.screenReader(r.Context(), v)
	defer in.session.Close()
	return reply(w, map[string]any{
		"timeline": in.readAbout(def, recentRows, "SELECT version, committed_at, operation FROM tarn.timeline", "ORDER BY version DESC"),
		"rejects": in.readAbout(def, recentRows, "SELECT rejected_at, position, cause, LEFT(payload, 4096) AS payload FROM tarn.rejects",
			"ORDER BY rejected_at DESC"),
	})
}

func (s *site) table(w http.ResponseWriter, r *http.Request, v visitor) error {
	def, err := s.requestedTable(r, v)
	if err != nil {
		return err
	}
	in := s.screenReader(r.Context(), v)
	defer in.session.Close()
	history := [][3]float64{}
	if v.rights.Has(access.Select, systemDatabase, "freshness") {
		for _, point := range s.History(def.Database, def.Name) {
			history = append(history, [3]float64{float64(point.At.UnixMilli()), point.LagSeconds, point.Rate})
		}
	}
	return reply(w, map[string]any{
		"now": s.Now(), "isMart": def.Mart != nil, "history": history, "actions": s.actionsOn(def, v),
		"freshness": in.readAbout(def, 1, "SELECT * FROM tarn.freshness", ""),
		"size":      in.readAbout(def, 1, "SELECT version, row_count, files, bytes, error FROM tarn.tables", ""),
		"schema": in.readAbout(def, allRows, "SELECT column_name AS name, column_type AS type, is_nullable AS nullable, column_key AS `key` "+
			"FROM information_schema.columns", "ORDER BY ordinal_position"),
		"jobs": in.read(recentRows, "SELECT kind, state, started_at, progress, detail, error FROM tarn.jobs WHERE target = ? ORDER BY id DESC",
			def.FullName().String()),
	})
}

// freshness answers programs with tarn.freshness, as an object for each table, and a count of each state.
func (s *site) freshness(w http.ResponseWriter, r *http.Request, v visitor) error {
	if !v.rights.Has(access.Select, systemDatabase, "freshness") {
		return refusal{http.StatusForbidden, "this account needs SELECT on tarn.freshness"}
	}
	in := s.screenReader(r.Context(), v)
	defer in.session.Close()
	found := in.read(allRows, "SELECT * FROM tarn.freshness ORDER BY table_schema, table_name")
	if found.Error != "" {
		return errors.New(found.Error)
	}
	counts, tables := map[string]int{}, make([]map[string]any, len(found.Rows))
	for _, state := range freshness.States() {
		counts[state] = 0
	}
	for i, row := range found.Rows {
		tables[i] = map[string]any{}
		for at, c := range found.Columns {
			if tables[i][c.Name] = row[at]; c.Numeric && row[at] != nil {
				tables[i][c.Name] = json.Number(*row[at])
			} else if c.Name == "state" {
				counts[*row[at]]++
			}
		}
	}
	return reply(w, map[string]any{"counts": counts, "tables": tables})
}
