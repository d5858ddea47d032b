//go:build linux

package tpc

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// RefreshPair returns one pair of TPC-H's refresh functions, counting from zero. RF1 adds 0.1% of the orders, with their
// items, under keys that dbgen left unused, and RF2 deletes as many of the oldest. The new rows copy others from the table's far end.
func RefreshPair(scale float64, pair int) []string {
	const keysPerScale, keysPerBlock, usedPerBlock = 6_000_000, 32, 8
	keys := int(scale*keysPerScale) / keysPerBlock * keysPerBlock
	span := max(keys/1000/keysPerBlock, 1) * keysPerBlock
	first, copied := pair*span, keys-(pair+1)*span
	shift := copied - first - usedPerBlock
	return []string{
		fmt.Sprintf("INSERT INTO orders SELECT o_orderkey - %d, o_custkey, o_orderstatus, o_totalprice, o_orderdate, o_orderpriority, o_clerk, "+
			"o_shippriority, o_comment FROM orders WHERE o_orderkey >= %d AND o_orderkey < %d", shift, copied, copied+span),
		fmt.Sprintf("INSERT INTO lineitem SELECT l_orderkey - %d, l_partkey, l_suppkey, l_linenumber, l_quantity, l_extendedprice, l_discount, l_tax, "+
			"l_returnflag, l_linestatus, l_shipdate, l_commitdate, l_receiptdate, l_shipinstruct, l_shipmode, l_comment "+
			"FROM lineitem WHERE l_orderkey >= %d AND l_orderkey < %d", shift, copied, copied+span),
		fmt.Sprintf("DELETE FROM lineitem WHERE l_orderkey >= %d AND l_orderkey < %d AND l_orderkey %% %d < %d", first, first+span, keysPerBlock, usedPerBlock),
		fmt.Sprintf("DELETE FROM orders WHERE o_orderkey >= %d AND o_orderkey < %d AND o_orderkey %% %d < %d", first, first+span, keysPerBlock, usedPerBlock),
	}
}

// Refresh calls refresh with some arguments, and returns the method and the reason of the mart itself.
func Refresh(t harness.T, tarn *sql.DB, arguments string) (method, reason string) {
	rows := Rows(t, tarn, "CALL refresh("+arguments+")")
	last := texts(rows[len(rows)-1])
	return last[1], last[4]
}

// RequireSameRows fails unless two queries give the same rows, in any order.
func RequireSameRows(t harness.T, tarn *sql.DB, want, got string) {
	sorted := func(query string) (lines []string) {
		for _, row := range Rows(t, tarn, query) {
			lines = append(lines, strings.Join(texts(row), " | "))
		}
		slices.Sort(lines)
		return lines
	}
	require.Equal(t, sorted(want), sorted(got), got)
}
