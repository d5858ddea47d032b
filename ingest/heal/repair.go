package heal

import (
	"context"
	"errors"
	"fmt"

	"tarn/catalog"
	"tarn/ingest/jobs"
	"tarn/ingest/repair"
)

func repairKey(def catalog.Table) string { return "heal/" + def.ID }

func (h *Healer) repairJob(def catalog.Table) jobs.Job {
	return jobs.Job{Key: repairKey(def), Kind: KindRepair, Target: def.FullName().String(), Run: func(ctx context.Context) (string, error) {
		h.setFault(def, nil)
		release, err := h.acquire(ctx, def)
		if err != nil {
			return "", err
		}
		defer release()
		detail, err := h.repair(ctx, def.ID)
		if err != nil && ctx.Err() == nil && h.Pending(def) {
			h.setFault(def, err)
		}
		return detail, err
	}}
}

func (h *Healer) cancelRepair(def catalog.Table) {
	h.config.Jobs.Cancel(repairKey(def))
	h.setFault(def, nil)
}

// repair makes the repair that a table is owed, if any.
func (h *Healer) repair(ctx context.Context, id string) (detail string, err error) {
	def, _ := h.config.Catalog.TableByID(id)
	if !h.Pending(def) {
		return "", nil
	}
	// Records from before the repair, applied after it, could bring back what it removes.
	mirror, err := h.config.Pipelines.Mirror(ctx, def)
	if err == nil {
		err = mirror.CatchUp(ctx)
	}
	if err != nil {
		return def.Repair.Cause, err
	}
	if now, _ := h.config.Catalog.TableByID(id); now.Repair != def.Repair {
		return h.repair(ctx, id) // catching up met another cause, or ended this one
	}
	owed := def.Repair
	result, err := h.config.Repairer.Backfill(ctx, mirror, repair.Request{ID: fmt.Sprint("heal-", owed.Serial), Unattended: owed.Resync == 0})
	if errors.Is(err, repair.ErrTooManyDeletes) || errors.Is(err, repair.ErrRefused) {
		held := err.Error()
		return owed.Cause, errors.Join(err, h.config.Catalog.UpdateRepair(ctx, id, func(r *catalog.Repair) {
			if r.Serial == owed.Serial {
				r.Held = held
			}
		}))
	}
	if err != nil {
		return owed.Cause, err
	}
	h.config.Logger.Info("table repaired", "table", def.FullName().String(), "result", result.Fixed())
	return result.Fixed() + "; " + owed.Cause, h.conclude(ctx, def, true)
}

// conclude follows a repair that began when the table's entry was def.
func (h *Healer) conclude(ctx context.Context, def catalog.Table, whole bool) error {
	if err := h.config.Pipelines.Repaired(ctx, def); err != nil || !whole {
		return err
	}
	if err := h.Done(ctx, def); err != nil {
		return err
	}
	h.setFault(def, nil)
	h.config.Pipelines.Healed(def)
	return nil
}

// Attend runs a repair that a person asked for. One of the whole table clears what the table was owed.
func (h *Healer) Attend(ctx context.Context, def catalog.Table, whole bool, run func(context.Context) error) error {
	release, err := h.acquire(ctx, def)
	if err != nil {
		return err
	}
	defer release()
	def, _ = h.config.Catalog.TableByID(def.ID)
	if err := run(ctx); err != nil {
		return err
	}
	return h.conclude(ctx, def, whole)
}

// acquire waits until a table has no other repair.
func (h *Healer) acquire(ctx context.Context, def catalog.Table) (release func(), err error) {
	for {
		h.mu.Lock()
		ended, busy := h.busy[def.ID]
		if !busy {
			ended = make(chan struct{})
			h.busy[def.ID] = ended
		}
		h.mu.Unlock()
		if !busy {
			return func() {
				h.mu.Lock()
				defer h.mu.Unlock()
				delete(h.busy, def.ID)
				close(ended)
			}, nil
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (h *Healer) fault(def catalog.Table) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.faults[def.ID]
}

func (h *Healer) setFault(def catalog.Table, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.faults[def.ID] = err; err == nil {
		delete(h.faults, def.ID)
	}
}
