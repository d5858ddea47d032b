package cell

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/storage/batch"
)

func target(of batch.Type) *Target {
	t := For(batch.Field{Type: of})
	t.Column = &batch.Column{Type: of}
	return &t
}

// trials runs a seeded property.
func trials(check func(random *rand.Rand)) {
	count, random := 10_000, rand.New(rand.NewPCG(1, 2))
	if os.Getenv("TARN_SOAK") == "1" {
		count = 2_000_000
	}
	for range count {
		check(random)
	}
}

func tenTo(exponent int) *big.Rat {
	power, _ := new(big.Rat).SetString(fmt.Sprintf("1e%d", exponent))
	return power
}

func TestDecimalsAreExactOrRefused(t *testing.T) {
	trials(func(random *rand.Rand) {
		raw := make([]byte, 1+random.IntN(17))
		for i := range raw {
			raw[i] = byte(random.Uint32())
		}
		unscaled := new(big.Int).SetBytes(raw)
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(int64(raw[0]>>7)), uint(8*len(raw))))
		scale, precision := random.IntN(12)-3, 1+random.IntN(batch.MaxDigits)
		of := batch.DecimalOf(precision, random.IntN(min(precision, 10)+1))
		value := new(big.Rat).Mul(new(big.Rat).SetInt(unscaled), tenTo(-scale))
		want := new(big.Rat).Mul(value, tenTo(int(of.Scale)))
		fits := want.IsInt() && new(big.Rat).Abs(want).Cmp(tenTo(precision)) < 0

		to := target(of)
		for _, err := range []error{to.Decimal(raw, scale, 0), to.Number(fmt.Appendf(nil, "%de%d", unscaled, -scale)), to.Text([]byte(value.FloatString(12)))} {
			require.Equal(t, fits, err == nil, "%v into %v", value, of)
		}
		require.Equal(t, fits, to.Len() > 0)
		for row := range to.Len() {
			require.Zero(t, want.Num().Cmp(to.BigInt(row)))
		}
		text := target(batch.Of(batch.String))
		require.NoError(t, text.Decimal(raw, scale, 12))
		require.Equal(t, value.FloatString(12), string(text.Bytes(0)))
	})
}

func TestEveryFloatSurvivesItsText(t *testing.T) {
	trials(func(random *rand.Rand) {
		for kind, value := range map[batch.Kind]float64{batch.Float32: float64(math.Float32frombits(random.Uint32())), batch.Float64: math.Float64frombits(random.Uint64())} {
			if to := target(batch.Of(kind)); !math.IsNaN(value) && !math.IsInf(value, 0) {
				require.NoError(t, to.Number(strconv.AppendFloat(nil, value, 'E', -1, floatBits(kind))))
				require.Equal(t, value, to.Float(0))
			}
		}
	})
}

func TestEveryTimestampSurvivesItsText(t *testing.T) {
	trials(func(random *rand.Rand) {
		micros := (random.Int64N(18e17) - 9e17) >> random.IntN(20)
		text, to := target(batch.Of(batch.String)), target(batch.Of(batch.TimestampTZ))
		seconds, nanos := Split(micros, 1e6)
		require.NoError(t, text.Timestamp(seconds, nanos, true))
		require.NoError(t, to.Text(text.Bytes(0)))
		zone := time.FixedZone("", 60*(random.IntN(1680)-840))
		require.NoError(t, to.Text(time.UnixMicro(micros).In(zone).AppendFormat(nil, time.RFC3339Nano)))
		require.Equal(t, []int64{micros, micros}, to.Words)
	})
}

func TestRefusedValueLeavesNothing(t *testing.T) {
	for kind, texts := range map[batch.Kind][]string{
		batch.Int64:     {"", "-", ".", "1e", "1x", "1.2.3", "0x10", "1e99999999999", "9223372036854775808", "NaN"},
		batch.Float64:   {"inf", "1e999", "1e-999", "1_0"},
		batch.Timestamp: {"", "2024-13-01", "2024-01-01T24:00", "2024-01-01T00:00:00.", "2024-01-01T00:00:00.0000000001", "2024-01-01Zx", "24-01-01"},
		batch.Time:      {"12", "12:60", "839:00:00", "12:00:00+02:00"},
		batch.UUID:      {"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1", "a0eebc99-9c0b-4ef8-bb6d+6bb9bd380a11"},
	} {
		for _, text := range texts {
			to := target(batch.Of(kind))
			require.Error(t, to.Text([]byte(text)), text)
			require.Zero(t, to.Size())
		}
	}
}
