package registry

import (
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/google/uuid"

	"tarn/ingest/format/connect"
)

// The headers in which Confluent 8 can give a schema's id, leaving the key or the value bare.
const (
	KeyHeader   = "__key_schema_id"
	ValueHeader = "__value_schema_id"
)

// ID names a schema by its number, or by its GUID.
type ID struct {
	Number uint32
	GUID   uuid.UUID
}

func (id ID) String() string {
	if id.GUID != uuid.Nil {
		return id.GUID.String()
	}
	return strconv.FormatUint(uint64(id.Number), 10)
}

// IsFramed reports whether data starts as a schema's id does, and as JSON cannot.
func IsFramed(data []byte) bool { return len(data) > 0 && data[0] <= 1 }

// CutID parts the id that data starts with from the rest.
func CutID(data []byte) (id ID, rest []byte, err error) {
	switch {
	case len(data) >= 5 && data[0] == 0:
		return ID{Number: binary.BigEndian.Uint32(data[1:])}, data[5:], nil
	case len(data) >= 17 && data[0] == 1:
		return ID{GUID: uuid.UUID(data[1:17])}, data[17:], nil
	}
	return ID{}, nil, errors.New("its schema id is cut short, or of an unknown form")
}

var errPath = errors.New("its index of a Protobuf message is cut short or absurd")

// CutPath parts the indexes that follow the id of a Protobuf schema, still encoded, from the rest.
func CutPath(data []byte) (path, rest []byte, err error) {
	count, at := binary.Varint(data)
	if at <= 0 || count < 0 || count > connect.MaxDepth {
		return nil, nil, errPath
	}
	for range count {
		_, size := binary.Varint(data[at:])
		if at += size; size <= 0 {
			return nil, nil, errPath
		}
	}
	return data[:at], data[at:], nil
}
