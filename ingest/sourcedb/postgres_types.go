package sourcedb

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5/pgtype"
)

const moneyOID = 790

// Column describes a column of a Postgres database by what a Relation message says of it.
func (db *DB) Column(ctx context.Context, name string, oid uint32, modifier int32) (Column, error) {
	column := Column{Name: name, OID: oid, Modifier: modifier}
	err := db.withSession(ctx, func(s *session) error { return column.resolve(s.ctx, s.conn) })
	return column, err
}

func (c *Column) resolve(ctx context.Context, conn *sql.Conn) (err error) {
	if c.Form, err = postgresForm(ctx, conn, c.OID, c.Modifier); err != nil {
		return err
	}
	if c.Type = c.Form.home(); c.SourceType != "" && c.Form.base == c.OID {
		return nil
	}
	return conn.QueryRowContext(ctx, `SELECT format_type($1::oid, $2)`, c.Form.base, c.Form.modifier).Scan(&c.SourceType)
}

func postgresForm(ctx context.Context, conn *sql.Conn, oid uint32, modifier int32) (*Form, error) {
	if form, ok := builtInForm(oid, int(modifier)); ok {
		form.base, form.modifier = oid, modifier
		return &form, nil
	}
	form := &Form{base: oid, modifier: modifier}
	var name, kind string
	var base, element, relation uint32
	var baseModifier int32
	err := conn.QueryRowContext(ctx, `SELECT typname, typtype::text, typbasetype::int8, typtypmod, typrelid::int8,
		CASE WHEN typoutput = 'array_out'::regproc THEN typelem::int8 ELSE 0 END FROM pg_type WHERE oid = $1::oid`,
		oid).Scan(&name, &kind, &base, &baseModifier, &relation, &element)
	switch {
	case errors.Is(err, sql.ErrNoRows): // dropped since the change was logged
		return form, nil
	case err != nil:
	case kind == "d":
		return postgresForm(ctx, conn, base, baseModifier)
	case kind == "e":
		form.Class = classEnum
	case kind == "c":
		form.Class = classComposite
		form.Fields, err = compositeFields(ctx, conn, relation)
	case element != 0:
		form.Class = classArray
		form.Element, err = postgresForm(ctx, conn, element, modifier)
	case name == "hstore":
		form.Class = classHstore
	case name == "vector":
		form.Class, form.Size = classVector, 64
	case name == "halfvec":
		form.Class, form.Size = classVector, 32
	case name == "geometry" || name == "geography":
		form.Class = classPostGIS
	}
	return form, err
}

func compositeFields(ctx context.Context, conn *sql.Conn, relation uint32) ([]*Form, error) {
	columns, err := collect(ctx, conn, func(c *Column) []any { return []any{&c.Name, &c.OID, &c.Modifier} },
		`SELECT attname, atttypid::int8, atttypmod FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, relation)
	fields := make([]*Form, len(columns))
	for i, column := range columns {
		if fields[i], err = postgresForm(ctx, conn, column.OID, column.Modifier); err != nil {
			return nil, err
		}
		fields[i].Name = column.Name
	}
	return fields, err
}

func builtInForm(oid uint32, modifier int) (Form, bool) {
	digits := modifier
	if modifier < 0 {
		digits = 6
	}
	switch {
	case oid == pgtype.NumericOID && modifier >= 4:
		// The scale is a signed number of 11 bits.
		return Form{Class: classDecimal, Size: (modifier - 4) >> 16, Scale: (modifier-4)&0x7FF ^ 1024 - 1024}, true
	case (oid == pgtype.BitOID || oid == pgtype.VarbitOID) && modifier == 1:
		return Form{Class: classBool}, true
	}
	form, ok := map[uint32]Form{
		pgtype.BoolOID:        {Class: classBool},
		pgtype.Int2OID:        {Class: classInteger, Size: 16},
		pgtype.Int4OID:        {Class: classInteger, Size: 32},
		pgtype.Int8OID:        {Class: classInteger, Size: 64},
		pgtype.OIDOID:         {Class: classInteger, Size: 64},
		pgtype.Float4OID:      {Class: classFloat, Size: 32},
		pgtype.Float8OID:      {Class: classFloat, Size: 64},
		pgtype.NumericOID:     {Class: classNumeric},
		moneyOID:              {Class: classMoney, Scale: 2},
		pgtype.TextOID:        {Class: classText},
		pgtype.VarcharOID:     {Class: classText},
		pgtype.BPCharOID:      {Class: classText},
		pgtype.NameOID:        {Class: classText},
		pgtype.ByteaOID:       {Class: classBytes},
		pgtype.BitOID:         {Class: classBits, Size: modifier},
		pgtype.VarbitOID:      {Class: classVarbit, Size: modifier},
		pgtype.DateOID:        {Class: classDate},
		pgtype.TimeOID:        {Class: classTime, Size: digits},
		pgtype.TimetzOID:      {Class: classTimeTZ},
		pgtype.TimestampOID:   {Class: classTimestamp, Size: digits},
		pgtype.TimestamptzOID: {Class: classTimestampTZ, Size: digits},
		pgtype.IntervalOID:    {Class: classInterval},
		pgtype.UUIDOID:        {Class: classUUID},
		pgtype.JSONOID:        {Class: classJSON},
		pgtype.JSONBOID:       {Class: classJSON},
		pgtype.PointOID:       {Class: classPoint},
		pgtype.LineOID:        {Class: classLine},
		pgtype.CircleOID:      {Class: classCircle},
		pgtype.LsegOID:        {Class: classSegment},
		pgtype.PathOID:        {Class: classPath},
		pgtype.PolygonOID:     {Class: classPolygon},
		pgtype.BoxOID:         {Class: classBox},
	}[oid]
	return form, ok
}
