package mysql

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/types"
	"github.com/dolthub/vitess/go/sqltypes"

	"tarn/catalog/query"
)

// Column types.
const (
	typeOldDecimal = 0x00
	typeTiny       = 0x01
	typeShort      = 0x02
	typeLong       = 0x03
	typeFloat      = 0x04
	typeDouble     = 0x05
	typeNull       = 0x06
	typeTimestamp  = 0x07
	typeLongLong   = 0x08
	typeInt24      = 0x09
	typeDate       = 0x0A
	typeTime       = 0x0B
	typeDatetime   = 0x0C
	typeYear       = 0x0D
	typeBit        = 0x10
	typeJSON       = 0xF5
	typeDecimal    = 0xF6
	typeTinyBlob   = 0xF9
	typeMediumBlob = 0xFA
	typeLongBlob   = 0xFB
	typeBlob       = 0xFC
	typeVarString  = 0xFD
)

// Column flags.
const (
	flagNotNull    = 1 << 0
	flagPrimaryKey = 1 << 1
	flagBlob       = 1 << 4
	flagUnsigned   = 1 << 5
	flagBinary     = 1 << 7
)

const (
	collationBinary = 63
	// collationText is utf8mb4_0900_ai_ci. As in MySQL, it names the encoding of results, not how a column compares.
	collationText = 255
	// floatingDecimals says that the number of decimals is not fixed.
	floatingDecimals = 31
	utf8BytesMax     = 4
)

// wireColumn is a column as the protocol describes it.
type wireColumn struct {
	query.Column
	code      byte
	flags     uint16
	collation uint16
	length    uint32
	decimals  byte
}

func describe(column query.Column) wireColumn {
	code, flags := sqltypes.TypeToMySQL(column.Type.Type())
	w := wireColumn{Column: column, code: byte(code), flags: uint16(flags), collation: collationBinary}
	if !column.Nullable {
		w.flags |= flagNotNull
	}
	if column.PrimaryKey {
		w.flags |= flagPrimaryKey
	}
	switch w.code {
	case typeTiny, typeShort, typeInt24, typeLong, typeLongLong, typeYear:
		w.length = w.integerLength()
	case typeFloat:
		w.length, w.decimals = 12, floatingDecimals
	case typeDouble:
		w.length, w.decimals = 22, cmp.Or(byte(column.Fraction), floatingDecimals)
	case typeDecimal:
		decimal := column.Type.(sql.DecimalType)
		w.decimals = byte(column.Fraction)
		w.length = 1 + uint32(decimal.Precision()) + uint32(min(w.decimals, 1)) // sign, digits, point
	case typeDate:
		w.setTemporal(10, 0)
	case typeTime:
		w.setTemporal(10, column.Fraction)
	case typeDatetime, typeTimestamp:
		w.setTemporal(19, column.Fraction)
	case typeJSON:
		w.length, w.flags = math.MaxUint32, w.flags|flagBlob|flagBinary
	case typeBit:
		w.length = uint32(column.Type.(types.BitType).NumberOfBits())
	case typeNull:
	default:
		w.setString()
	}
	return w
}

func (w *wireColumn) integerLength() uint32 {
	if number, ok := w.Type.(sql.NumberType); ok && number.DisplayWidth() == 1 {
		return 1 // drivers take TINYINT(1) for a boolean
	}
	length := [...]uint32{typeTiny: 4, typeShort: 6, typeInt24: 9, typeLong: 11, typeLongLong: 20, typeYear: 4}[w.code]
	if w.flags&flagUnsigned != 0 && w.code != typeLongLong && w.code != typeYear {
		length-- // no sign
	}
	return length
}

func (w *wireColumn) setTemporal(length uint32, digits int) {
	w.length, w.decimals, w.flags = length+uint32(digits+min(digits, 1)), byte(digits), w.flags|flagBinary
}

func (w *wireColumn) setString() {
	if w.code == typeBlob {
		w.flags |= flagBlob
	}
	length := int64(math.MaxUint16)
	text, sized := w.Type.(sql.StringType)
	if sized {
		length = text.Length()
	}
	if w.flags&flagBinary == 0 {
		w.collation, length = collationText, length*utf8BytesMax
		if sized && w.code == typeBlob {
			length = text.MaxByteLength() * utf8BytesMax
		}
	}
	w.length = uint32(min(length, math.MaxUint32))
}

func (w wireColumn) appendDefinition(dst []byte) []byte {
	const fixedBytes = 12
	for _, name := range [...]string{"def", w.Database, cmp.Or(w.Alias, w.Table), w.Table, w.Name, w.OriginalName} {
		dst = appendSized(dst, name)
	}
	dst = binary.LittleEndian.AppendUint16(append(dst, fixedBytes), w.collation)
	dst = binary.LittleEndian.AppendUint32(dst, w.length)
	dst = binary.LittleEndian.AppendUint16(append(dst, w.code), w.flags)
	return append(dst, w.decimals, 0, 0)
}
