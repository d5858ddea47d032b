//go:build linux

package main

import (
	"iter"
	"math/rand/v2"
)

// A change is one event of the source database.
type change struct {
	op  byte  // Debezium's r, c, u or d
	lsn int64 // grows with each change
	row row
}

// generator is the source database. A row is a function of its id and version, so only versions are kept.
type generator struct {
	options
	random   *rand.Rand
	versions []uint32 // by id; 0 once deleted
	lsn      int64
	// Rows from this id up are neither updated nor deleted, unless it is 0.
	spareFrom int
}

const (
	firstLSN   = 48_000_000_000
	lsnStep    = 184
	epochMicro = 1_767_225_600_000_000
)

func newGenerator(o options) *generator {
	return &generator{options: o, random: rand.New(rand.NewPCG(o.seed, 0)), lsn: firstLSN}
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (g *generator) row(id int) row {
	version := g.versions[id]
	fixed := int64(mix(mix(g.seed)+uint64(id)) >> 1)
	varying := int64(mix(uint64(fixed)+uint64(version)) >> 1)
	placed := epochMicro + int64(id)*250_000 + fixed%250_000
	return row{
		int64(id), fixed % 2_000_003, int64(id)/400 + fixed>>8%500, fixed >> 20, fixed >> 28, varying >> 8,
		50 + varying%20_000*5, 101 + varying>>16%1900, fixed >> 36 & 1, fixed >> 12,
		placed, placed + int64(version-1)*60_000_000 + varying>>24%60_000_000,
	}
}

func (g *generator) insert(op byte) change {
	g.versions = append(g.versions, 1)
	return change{op, g.lsn, g.row(len(g.versions) - 1)}
}

// snapshot yields the rows that the table starts with.
func (g *generator) snapshot() iter.Seq[change] {
	return func(yield func(change) bool) {
		for len(g.versions) < g.rows && yield(g.insert('r')) {
		}
	}
}

// changes yields the next n changes: 70% updates, 25% inserts and 5% deletes.
func (g *generator) changes(n int) iter.Seq[change] {
	return func(yield func(change) bool) {
		for i := 0; i < n && yield(g.next()); i++ {
		}
	}
}

func (g *generator) next() change {
	g.lsn += lsnStep
	dice := g.random.IntN(100)
	if dice < 25 {
		return g.insert('c')
	}
	id := g.pick()
	if dice < 30 {
		g.versions[id] = 0
		return change{'d', g.lsn, row{keyColumn: int64(id)}}
	}
	g.versions[id]++
	return change{'u', g.lsn, g.row(id)}
}

// pick returns a live id: any, or with skewed keys, four times in five one of the newest hundredth.
func (g *generator) pick() int {
	end := len(g.versions)
	if g.spareFrom > 0 {
		end = g.spareFrom
	}
	for {
		span := end
		if g.skewed && g.random.IntN(5) > 0 {
			span = end/100 + 1
		}
		if id := end - 1 - g.random.IntN(span); g.versions[id] != 0 {
			return id
		}
	}
}

// table yields the rows that are live now.
func (g *generator) table() iter.Seq[row] {
	return func(yield func(row) bool) {
		for id, version := range g.versions {
			if version != 0 && !yield(g.row(id)) {
				return
			}
		}
	}
}
