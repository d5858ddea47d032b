package replica

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"tarn/catalog"
	"tarn/ingest/landing"
	"tarn/ingest/sourcedb"
	"tarn/ingest/spec"
	"tarn/storage/batch"
)

// role is what a table does in a session.
type role uint8

const (
	// away is paused or stopped. Its changes are passed over, and it is repaired when it comes back.
	away role = iota
	copying
	streaming
)

// member is one table in one session. An idle one holds no buffer and does not open its table.
type member struct {
	*sourceTable
	name     catalog.Name
	settings *spec.Settings
	target   *landing.Target

	role  role
	stop  error
	atGap bool
	// rejoins says that the table's checkpoint is not yet this session's, and gap why it has missed changes, if it has.
	rejoins bool
	gap     string

	checkpoint checkpoint
	// applied is where the transactions that the table lacks begin.
	applied lsn
	copied  atomic.Int64

	writer *landing.Writer
	// touched holds until the next publication, and dirty until the next round.
	touched, dirty bool
	changes        changes
}

// open takes the table's writers, unless it has them still.
func (m *member) open(ctx context.Context) error {
	if m.writer != nil {
		current := true
		for i, t := range m.writer.Tables() {
			w, err := t.Writer(ctx)
			if err != nil {
				return err
			}
			current = current && w == m.writer.Writers()[i]
		}
		if current || m.dirty { // the group finds out whether changes were lost
			return nil
		}
	}
	writer, err := m.target.Open(ctx)
	if err == nil {
		m.writer = writer
	}
	return err
}

// key returns the key that the mirror should have: the option's, that of a table made beforehand, or the source's.
func (m *member) key() ([]string, error) {
	wanted := m.settings.Key
	if len(wanted) == 0 && m.writer != nil && m.writer.Schema() != nil {
		if has := m.writer.Schema().KeyNames(); !sameColumns(has, m.checkpoint.Shape.Key) {
			wanted = has
		}
	}
	return m.keyFor(wanted)
}

// mirrored describes the table without the columns that the log leaves out.
func (m *member) mirrored(ctx context.Context, db *sourcedb.DB) (*sourcedb.Table, error) {
	described, err := db.Describe(ctx, m.Name)
	if err != nil {
		return nil, err
	}
	described.Columns = slices.DeleteFunc(described.Columns, func(c sourcedb.Column) bool { return c.Generated })
	return described, nil
}

func fieldsOf(columns []sourcedb.Column, key []string) []batch.Field {
	fields := make([]batch.Field, len(columns))
	for i, column := range columns {
		fields[i] = batch.Field{Name: column.Name, Type: column.Type, NotNull: hasColumn(key, column.Name)}
	}
	return fields
}

// evolve makes room for the source's columns. Older rows get the constant default of a new one, as in the source.
func (m *member) evolve(ctx context.Context, db *sourcedb.DB, columns []sourcedb.Column) error {
	wanted := landing.Columns{Fields: fieldsOf(columns, nil), Initial: map[string]*batch.Column{}}
	var described *sourcedb.Table
	for i, column := range columns {
		if m.writer.Schema().Index(column.Name) >= 0 {
			continue
		}
		if described == nil {
			var err error
			if described, err = m.mirrored(ctx, db); errors.Is(err, sourcedb.ErrNoTable) {
				break
			} else if err != nil {
				return err
			}
		}
		// A default that cannot be had this way is left to a repair, which the next survey asks for.
		if now := described.Column(column.Name); now != nil && now.Missing != nil && now.Type == column.Type {
			if cell := (&batch.Column{Type: now.Type}); now.Decoder(wanted.Fields[i]).Append(cell, []byte(*now.Missing)) == nil {
				wanted.Initial[column.Name], m.checkpoint.Filled = cell, append(m.checkpoint.Filled, now.Number)
			}
		}
	}
	_, err := m.writer.Evolve(ctx, wanted)
	return err
}

func (m *member) keyless() bool { return len(m.writer.Schema().Key) == 0 }
