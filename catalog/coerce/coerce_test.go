package coerce_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/planbuilder"
	"github.com/stretchr/testify/require"

	"tarn/catalog/coerce"
	"tarn/catalog/plan"
	"tarn/storage/batch"
)

func someValue(random *rand.Rand) coerce.Value {
	digits := func(most int) string { return strconv.FormatUint(random.Uint64()|1<<63, 10)[:1+random.IntN(most)] }
	sign := []string{"", "-"}[random.IntN(2)]
	switch random.IntN(6) {
	case 0:
		return coerce.Value{}
	case 1:
		return coerce.Value{Kind: coerce.Exact, Text: sign + digits(19)}
	case 2:
		return coerce.Value{Kind: coerce.Exact, Text: sign + "0." + digits(3)}
	case 3:
		return coerce.Value{Kind: coerce.Exact, Text: sign + digits(3) + "." + digits(6) + "5"}
	case 4:
		return coerce.Value{Kind: coerce.Text, Text: time.UnixMicro(random.Int64N(6e15) - 2e15).UTC().Format("2006-01-02 15:04:05.000000")}
	}
	return coerce.Value{Kind: coerce.Text, Text: strings.Repeat("é", random.IntN(5)) + strings.Repeat(" ", random.IntN(2))}
}

// Append's answers are checked against MySQL's in tests/sql/testdata/writes.
func TestAWholeColumnConvertsAsItsValuesDo(t *testing.T) {
	var fields []batch.Field
	for declared := range strings.SplitSeq("tinyint(1);tinyint;tinyint unsigned;mediumint;bigint;bigint unsigned;year;decimal(5,2);decimal(18,7);"+
		"decimal(30,0);decimal(38,20);float;double;char(3);varchar(3);text;binary(4);varbinary(4);date;datetime;datetime(6);timestamp(3);time", ";") {
		parsed, err := planbuilder.ParseColumnTypeString(t.Context(), declared)
		require.NoError(t, err)
		field, err := plan.FieldOf(&sql.Column{Name: declared, Type: parsed, Nullable: true})
		require.NoError(t, err)
		fields = append(fields, field)
	}
	random, rules := rand.New(rand.NewPCG(1, 2)), coerce.Rules{Zone: time.UTC}
	for _, from := range fields {
		for _, to := range fields {
			source, target := rules.Column(from), rules.Column(to)
			for range 200 {
				cell := batch.Column{Type: from.Type}
				if source.Append(&cell, someValue(random), 1) != nil {
					continue
				}
				form := coerce.FormOf(from.Type.Kind, 6)
				value, want := coerce.Source{Column: &cell, Form: form}.Value(0, time.UTC), batch.Column{Type: to.Type}
				wantErr := target.Append(&want, value, 1)
				got, err := target.Convert(&cell, form, 1)
				require.Equal(t, wantErr, err, "%s %q as %s", from.Name, value.Text, to.Name)
				if err == nil {
					require.Equal(t, target.Show(&want, 0), target.Show(&got, 0), "%s %q as %s", from.Name, value.Text, to.Name)
				}
			}
		}
	}
}
