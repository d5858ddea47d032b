package demo

import (
	"time"

	"github.com/google/uuid"
)

// cents is a numeric with two decimal places.
type cents int64

// row is a row of one of the sportsbook's tables.
type row interface {
	// columns returns the table's name and the row's cells, the key first.
	columns() (table string, cells []cell)
}

// cell is a column's value: an int64, string, bool, cents, time.Time or uuid.UUID.
type cell struct {
	name  string
	value any
	null  bool
}

func is(name string, value any) cell { return cell{name: name, value: value} }

type customer struct {
	id                    int64
	handle, country, tier string
	balance               cents
	createdAt             time.Time
	// usualStake is the middle of the customer's stakes.
	usualStake cents
}

func (c *customer) columns() (string, []cell) {
	return "customers", []cell{
		is("id", c.id), is("handle", c.handle), is("country", c.country), is("tier", c.tier), is("balance", c.balance), is("created_at", c.createdAt),
	}
}

type event struct {
	id               int64
	sport            *sport
	name, status     string
	startsAt, endsAt time.Time
	// contests holds the markets in groups, of each of which exactly one wins.
	contests [][]*market
	bets     []*bet
}

func (e *event) columns() (string, []cell) {
	return "events", []cell{
		is("id", e.id), is("sport", e.sport.name), is("competition", e.sport.competition), is("name", e.name), is("status", e.status), is("starts_at", e.startsAt),
	}
}

// market is one outcome that can be backed.
type market struct {
	id                      int64
	event                   *event
	name, selection, status string
	odds                    cents
	updatedAt               time.Time
	// chance is the true probability, before the margin in the odds.
	chance float64
}

func (m *market) columns() (string, []cell) {
	return "markets", []cell{
		is("id", m.id), is("event_id", m.event.id), is("name", m.name), is("selection", m.selection), is("odds", m.odds), is("status", m.status), is("updated_at", m.updatedAt),
	}
}

type bet struct {
	id                  int64
	customer            *customer
	market              *market
	stake, odds, payout cents
	status, promotion   string
	inPlay              bool
	placedAt, settledAt time.Time
}

func (b *bet) columns() (string, []cell) {
	open := b.status == "open"
	return "bets", []cell{
		is("id", b.id), is("customer_id", b.customer.id), is("event_id", b.market.event.id), is("market_id", b.market.id), is("sport", b.market.event.sport.name),
		is("stake", b.stake), is("odds", b.odds), is("status", b.status), {"payout", b.payout, open}, is("in_play", b.inPlay),
		{"promotion", b.promotion, b.promotion == ""}, is("placed_at", b.placedAt), {"settled_at", b.settledAt, open},
	}
}

type payment struct {
	id                   int64
	reference            uuid.UUID
	customer             *customer
	kind, method, status string
	amount               cents
	createdAt            time.Time
}

func (p *payment) columns() (string, []cell) {
	return "payments", []cell{
		is("id", p.id), is("reference", p.reference), is("customer_id", p.customer.id), is("kind", p.kind), is("method", p.method),
		is("amount", p.amount), is("status", p.status), is("created_at", p.createdAt),
	}
}
