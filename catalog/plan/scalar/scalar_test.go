package scalar

import (
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
)

func rounds() int {
	if os.Getenv("TARN_SOAK") == "1" {
		return 200_000
	}
	return 2000
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func randomWide(random *rand.Rand) *big.Int {
	value := new(big.Int).SetUint64(random.Uint64() >> 2)
	value.Lsh(value, 64).Add(value, new(big.Int).SetUint64(random.Uint64())).Rsh(value, random.UintN(127))
	return value.Mul(value, big.NewInt(pick[int64](random, 1, -1)))
}

func appendRandom(random *rand.Rand, column *batch.Column) {
	switch kind := column.Type.Kind; {
	case random.IntN(20) == 0:
		column.AppendNull()
	case kind == batch.Decimal:
		column.AppendBigInt(randomWide(random))
	case kind == batch.Float64:
		column.AppendFloat(pick(random, 0, -2.5, 1e300, 5e-324, math.Inf(1), math.NaN()))
	case kind == batch.Timestamp:
		column.AppendWord(pick(random, 0, -1, FirstMoment, LastMoment, math.MaxInt64, -math.MaxInt64))
	case kind == batch.Int64:
		column.AppendWord(pick[int64](random, 0, 1, 2, 3, 6, -1, -7, 36, 256, math.MaxInt64, math.MinInt64))
	case kind == batch.Bool:
		column.AppendWord(random.Int64N(2))
	default:
		var text strings.Builder
		for range random.IntN(4) {
			text.WriteString(pick(random, "é", "a", " ", "-", "+", ".", ":", "1", "99999999999", "e", "%", "%Y", "%r", "%D", "%V%X%W", `\`, `"`, "$", "$1", "[",
				"]", "(", ")", "[:", "^", "*", "[last]", ".a", "**", `{"a": [1, "x"]}`, "[]", "2024-02-29", "10:11:12", "+01:00", "day_hour", "i"))
		}
		column.AppendString(text.String())
	}
}

func TestFunctionsSurviveAnyInput(t *testing.T) {
	// The last argument of these is chosen by the translator: a count of digits.
	digitCounts := " double_text datetime_text time_text quotient product drop_digits text_decimal json_decimal json_integer "
	random := rand.New(rand.NewPCG(1, 2))
	for _, f := range Functions() {
		for range rounds() {
			args := make([]batch.Column, len(f.Args))
			for i := range args {
				args[i].Type = f.Args[i]
				if f.Args[i].Kind == batch.Int64 && i > 0 && strings.Contains(digitCounts, " "+strings.TrimPrefix(f.Name, Prefix)+" ") {
					args[i].AppendWord(random.Int64N(7))
				} else {
					appendRandom(random, &args[i])
				}
			}
			out := batch.Column{Type: f.Result}
			var err error
			require.NotPanics(t, func() { err = f.Eval(args, &out) }, "%s%v", f.Name, args)
			if err == nil {
				require.Equal(t, 1, out.Len(), f.Name)
				require.True(t, f.Result.Kind != batch.String || utf8.Valid(out.Data), "%s%v", f.Name, args)
			}
		}
	}
}

func TestFastDivisionAgreesWithBigIntegers(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	wide := func(value *big.Int) batch.Column {
		column := batch.Column{Type: batch.DecimalOf(batch.MaxDigits, 0)}
		column.AppendBigInt(value)
		return column
	}
	for range rounds() {
		a, b, digits := randomWide(random), randomWide(random), random.IntN(22)
		count := batch.Column{Type: batch.Of(batch.Int64)}
		count.AppendWord(int64(digits))

		r := &row{Column: &batch.Column{Type: wide(a).Type}, args: []batch.Column{wide(a), count}}
		require.NoError(t, roundedQuotient(r))
		rounded, _ := new(big.Int).SetString(new(big.Rat).SetFrac(a, Pow10(digits)).FloatString(0), 10)
		require.Equal(t, rounded.String(), r.BigInt(0).String())

		if b.Sign() == 0 {
			continue
		}
		want := new(big.Int).Mul(a, Pow10(digits))
		want.Quo(want, b)
		r.args = []batch.Column{wide(a), wide(b), count}
		if err := quotient(r); want.CmpAbs(Pow10(batch.MaxDigits)) >= 0 {
			require.ErrorIs(t, err, errDecimalRange)
		} else {
			require.Equal(t, want.String(), r.BigInt(1).String())
		}
	}
}

func TestNamedZonesAcrossClockChanges(t *testing.T) {
	zone, err := ParseZone("America/New_York")
	require.NoError(t, err)
	for clock, want := range map[string]string{
		"2024-01-01 12:00:00": "2024-01-01 17:00:00",
		"2024-07-01 12:00:00": "2024-07-01 16:00:00",
		"2024-03-10 02:30:00": "2024-03-10 07:00:00", // skipped: the moment of the jump
		"2024-11-03 01:30:00": "2024-11-03 05:30:00", // repeated: the first time
		"2024-12-31 12:00:00": "2024-12-31 17:00:00",
		"2040-12-31 12:00:00": "2040-12-31 17:00:00", // the last day of a leap year, past the listed changes
		"2041-01-01 12:00:00": "2041-01-01 17:00:00",
		"2024-11-03 02:00:00": "2024-11-03 07:00:00",
	} {
		moment, ok := ParseDatetime(clock)
		require.True(t, ok)
		require.Equal(t, want, civil(FromZone(moment.Micros, zone)).Format(time.DateTime), clock)
	}
	for _, name := range []string{"", "Local", "+15:00", "05:00", "../zone", "Nowhere/City"} {
		_, err := ParseZone(name)
		require.Error(t, err, name)
	}
}
