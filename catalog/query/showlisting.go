package query

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	ast "github.com/dolthub/vitess/go/vt/sqlparser"

	"tarn/catalog"
	"tarn/catalog/access"
	"tarn/catalog/query/lexer"
)

// showHandler answers the SHOW statements that depend on grants or on views. It returns nil for the others.
func showHandler(show *ast.Show) handler {
	options := cmp.Or(show.ShowTablesOpt, &ast.ShowTablesOpt{})
	database := cmp.Or(show.Database, options.DbName, show.Table.DbQualifier.String())
	var build func(r *statement) (listing, error)
	switch kind := strings.ToLower(show.Type); kind {
	case ast.CreateTableStr, ast.CreateViewStr:
		return func(r *statement) (*Result, error) { return r.showCreate(show, kind == ast.CreateViewStr) }
	case "databases", "schemas":
		build = func(*statement) (listing, error) {
			return listing{table: "schemata", columns: []string{"Database", "schema_name"}, where: "TRUE", order: "schema_name"}, nil
		}
	case "processlist":
		build = func(*statement) (listing, error) { return processListing(), nil }
	case "tables":
		build = func(r *statement) (listing, error) { return r.tablesListing(database, show.Full) }
	case ast.TableStatusStr:
		build = func(r *statement) (listing, error) { return r.statusListing(database) }
	case "columns", "fields":
		build = func(r *statement) (listing, error) {
			return r.ofTable(columnsListing(show.Full), database, show.Table.Name.String())
		}
	case "index":
		build = func(r *statement) (listing, error) {
			return r.ofTable(keysListing(), database, show.Table.Name.String())
		}
	default:
		return nil
	}
	return func(r *statement) (*Result, error) {
		if options.AsOf != nil {
			return nil, unsupported("SHOW ... AS OF", "")
		}
		shown, err := build(r)
		if err != nil {
			return nil, err
		}
		query, err := r.parseView(shown.query(r.text))
		if err != nil {
			return nil, err
		}
		return readHandler(query)(r)
	}
}

// listing is a SHOW as a query of a table of information_schema.
type listing struct {
	table string
	// columns alternates labels and the table's columns.
	columns      []string
	where, order string
}

// query applies the LIKE or WHERE that ends a SHOW statement. The parser has checked that, but drops the backslashes of a pattern.
func (l listing) query(show string) string {
	var labels, values []string
	for pair := range slices.Chunk(l.columns, 2) {
		labels, values = append(labels, lexer.QuoteName(pair[0])), append(values, lexer.QuoteName(pair[1])+" AS "+lexer.QuoteName(pair[0]))
	}
	filter, previous := "TRUE", lexer.Token{}
	for token := range lexer.Tokens(show) {
		if isAnyOf(token, "LIKE", "WHERE") && !previous.Is(".") {
			if filter = show[token.End():]; token.Is("LIKE") {
				filter = fmt.Sprintf("LOWER(%s) LIKE LOWER(%s)", labels[0], filter)
			}
			break
		}
		previous = token
	}
	// The LIMIT keeps sql_select_limit from applying.
	return fmt.Sprintf("SELECT %s FROM (SELECT %s, %s AS place FROM information_schema.%s WHERE %s) AS shown WHERE %s ORDER BY place LIMIT %d",
		strings.Join(labels, ", "), strings.Join(values, ", "), l.order, l.table, l.where, filter, math.MaxInt32)
}

// shownDatabase returns the name, as it is stored, of a database that the caller sees.
func (r *statement) shownDatabase(name string) (string, error) {
	if name = cmp.Or(name, r.ctx.GetCurrentDatabase()); name == "" {
		return "", newError(codeNoDatabase, "No database selected")
	}
	database, err := r.guard(r.tree).Database(r.ctx, name)
	if err != nil {
		return "", err
	}
	return database.Name(), nil
}

// shownTable finds a table or a view that the caller sees.
func (r *statement) shownTable(database, name string) (listed, error) {
	database, err := r.shownDatabase(database)
	switch {
	case err != nil:
		return listed{}, err
	case !callerOf(r.ctx).describes(database, name) && !r.isTemporary(database, name):
		return listed{}, r.require(access.Select, database, name)
	case catalog.CheckDatabaseName(database) != nil:
		if found := r.serverTables(database, nameRange{low: strings.ToLower(name), high: strings.ToLower(name)}); len(found) == 1 {
			return found[0], nil
		}
	}
	if found, ok := r.lookUp(database, name); ok {
		return found, nil
	}
	return listed{}, noSuchTable(database, name)
}

func (r *statement) showCreate(show *ast.Show, onlyView bool) (*Result, error) {
	found, err := r.shownTable(show.Table.DbQualifier.String(), show.Table.Name.String())
	switch {
	case err != nil:
		return nil, err
	case found.view != nil:
		return r.showCreateView(*found.view)
	case onlyView:
		return nil, notAView(catalog.Name{Database: found.database, Table: found.name})
	}
	return r.showCreateTable(show)
}

// ofTable narrows a listing to one table, which must be readable.
func (r *statement) ofTable(l listing, database, name string) (listing, error) {
	found, err := r.shownTable(database, name)
	if err == nil && found.table != nil {
		_, err = r.engine.catalog.Summary(r.ctx, *found.table)
	}
	l.where = "table_schema = " + quoteText(found.database) + " AND table_name = " + quoteText(found.name)
	return l, err
}

func (r *statement) tablesListing(database string, full bool) (listing, error) {
	database, err := r.shownDatabase(database)
	l := listing{table: "tables", columns: []string{"Tables_in_" + database, "table_name"}, where: "table_schema = " + quoteText(database), order: "table_name"}
	if full {
		l.columns = append(l.columns, "Table_type", "table_type")
	}
	return l, err
}

func (r *statement) statusListing(database string) (listing, error) {
	l, err := r.tablesListing(database, false)
	l.columns = strings.Fields(`Name table_name Engine engine Version version Row_format row_format Rows table_rows
		Avg_row_length avg_row_length Data_length data_length Max_data_length max_data_length Index_length index_length
		Data_free data_free Auto_increment auto_increment Create_time create_time Update_time update_time Check_time check_time
		Collation table_collation Checksum checksum Create_options create_options Comment table_comment`)
	return l, err
}

func columnsListing(full bool) listing {
	columns := "Field column_name Type column_type Null is_nullable Key column_key Default column_default Extra extra"
	if full {
		columns = strings.Replace(columns, "Null", "Collation collation_name Null", 1) + " Privileges privileges Comment column_comment"
	}
	return listing{table: "columns", columns: strings.Fields(columns), order: "ordinal_position"}
}

func keysListing() listing {
	return listing{table: "statistics", order: "seq_in_index", columns: strings.Fields(`Table table_name Non_unique non_unique
		Key_name index_name Seq_in_index seq_in_index Column_name column_name Collation collation Cardinality cardinality
		Sub_part sub_part Packed packed Null nullable Index_type index_type Comment comment Index_comment index_comment
		Visible is_visible Expression expression`)}
}

func processListing() listing {
	columns := strings.Fields("Id id User user Host host db db Command command Time time State state Info info")
	return listing{table: "processlist", columns: columns, where: "TRUE", order: "id"}
}
