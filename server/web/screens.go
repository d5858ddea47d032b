package web

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"

	"tarn/catalog/access"
	"tarn/catalog/query"
	"tarn/ingest/freshness"
)

const (
	allRows = math.MaxInt
	// recentRows is the length of the lists on a table's page.
	recentRows = 20
)

// screenReader is for the fixed statements that an open page repeats.
func (s *site) screenReader(ctx context.Context, v visitor) *reader {
	return s.newReader(ctx, v, query.Client{})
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

func (s *site) table(w http.ResponseWriter, r *http.Request, v visitor) error {
	def, exists := s.Catalog.Table(r.FormValue("database"), r.FormValue("name"))
	if !exists || !v.mayRead(def.Database, def.Name) {
		return refusal{http.StatusNotFound, "there is no such table, or your account may not read it"}
	}
	in := s.screenReader(r.Context(), v)
	defer in.session.Close()
	about := func(rowsMax int, columns, source, order string) result {
		return in.read(rowsMax, "SELECT "+columns+" FROM "+source+" WHERE table_schema = ? AND table_name = ? "+order, def.Database, def.Name)
	}
	history := [][3]float64{}
	if v.rights.Has(access.Select, systemDatabase, "freshness") {
		for _, point := range s.History(def.Database, def.Name) {
			history = append(history, [3]float64{float64(point.At.UnixMilli()), point.LagSeconds, point.Rate})
		}
	}
	return reply(w, map[string]any{
		"now": s.Now(), "isMart": def.Mart != nil, "history": history, "actions": s.actionsOn(def, v),
		"freshness": about(1, "*", "tarn.freshness", ""),
		"size":      about(1, "version, row_count, files, bytes, location, error", "tarn.tables", ""),
		"schema": about(allRows, "column_name AS name, column_type AS type, is_nullable AS nullable, column_key AS `key`",
			"information_schema.columns", "ORDER BY ordinal_position"),
		"timeline": about(recentRows, "version, committed_at, operation", "tarn.timeline", "ORDER BY version DESC"),
		"rejects":  about(recentRows, "rejected_at, position, cause, LEFT(payload, 4096) AS payload", "tarn.rejects", "ORDER BY rejected_at DESC"),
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
	in.bytesLeft = math.MaxInt // a part of the tables would be a wrong answer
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
