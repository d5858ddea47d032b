package events

import (
	"testing"

	"tarn/storage/batch"
)

func TestAnUpdateKeepsTheColumnsThatItsSourceLacks(t *testing.T) {
	const columns, n = "*id int32, n int32, old int32", `,{"type":"int32","optional":true,"field":"n"}`
	requireLog(t, newMirror(t, declare(columns)).feed(
		`{"id":1} | `+change("u", "null", `{"id":1,"n":null}`),
		`{"id":1} | `+withSchema(idField+n, change("u", "null", `{"id":1}`)),
		`{"id":2} | `+change("c", "null", `{"id":2,"n":1}`),
		`{"id":3} | `+change("c", "null", `{"id":3,"n":1}`)+` | __debezium.oldkey={"id":2}`,
	), "put 1 NULL KEPT", "put 1 NULL KEPT", "put 2 1 NULL", "put 3 1 KEPT from 8000000000000002")
	for envelope, want := range map[Envelope]string{Unwrapped: "put 1 2 KEPT", NoEnvelope: "put 1 2 NULL"} {
		requireLog(t, mirrorWith(t, declare(columns), Options{Envelope: envelope}).feed(`{"id":1} | {"id":1,"n":2}`), want)
	}
}

func TestElementsOfArraysAreStoredAsAReadOfTheSourceGivesThem(t *testing.T) {
	const reals = `,{"type":"array","items":{"type":"float"},"field":"reals"}`
	requireLog(t, newMirror(t, nil).feed(`{"id":1} | `+withSchema(idField+reals, change("c", "null", `{"id":1,"reals":[3.0000001E10,2.0,"NaN"]}`))),
		`put 1 [3.0E10,2.0,"NaN"]`)
	m := mirrorWith(t, nil, Options{Types: func(bool) ([]batch.Field, error) {
		return declare("id int32 integer, reals json real[], doubles json double precision[], prices json money[]").Fields, nil
	}})
	requireLog(t, m.feed(insert(1, `"reals":[3.0000001E10],"doubles":[9.999999999999999E22],"prices":["BNI=",null]`)), `put 1 [3.0E10] [1.0E23] [12.34,null]`)
}

func TestNanosecondsAreCutExceptInAKey(t *testing.T) {
	const event = `null | {"at":"2024-02-29T12:34:56.123456789Z"}`
	requireLog(t, mirrorWith(t, declare("at timestamptz"), Options{Envelope: NoEnvelope}).feed(event), "put 2024-02-29T12:34:56.123456")
	requireLog(t, mirrorWith(t, declare("*at timestamptz"), Options{Envelope: NoEnvelope}).feed(event), "reject: lose digits")
}
