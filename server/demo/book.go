package demo

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"
)

const (
	historyLength  = 14 * 24 * time.Hour
	firstCustomers = 1500
	// maxCustomers bounds memory: customers are the only rows that the book keeps for good.
	maxCustomers = 20_000
	// openEvents is how many events take bets at any time.
	openEvents = 12
	// overround is the bookmaker's margin in the odds.
	overround = 1.06
	// historyPace is how many times longer matches last in the history than when live, where they take minutes.
	historyPace = 30
)

type sport struct {
	name, competition string
	teams             []string
	hasDraws          bool
	total             string
}

func sports() []*sport {
	football := &sport{"football", "Continental League", []string{"Lisbon", "Porto", "Madrid", "Seville", "Milan", "Turin", "Munich", "Lyon", "Glasgow", "Rotterdam"}, true, "2.5 goals"}
	basketball := &sport{"basketball", "Coast to Coast", []string{"Boston", "Denver", "Miami", "Phoenix", "Chicago", "Dallas", "Toronto", "Seattle"}, false, "218.5 points"}
	// A sport is listed as often as it is popular.
	return []*sport{
		football, football, football, football, basketball, basketball,
		{"ice hockey", "Northern Cup", []string{"Helsinki", "Tampere", "Oslo", "Gothenburg", "Riga", "Prague"}, false, "5.5 goals"},
		{"rugby", "Southern Series", []string{"Auckland", "Brisbane", "Durban", "Suva", "Canberra", "Dunedin"}, false, "47.5 points"},
		{"baseball", "Pacific Pennant", []string{"Osaka", "Busan", "Taipei", "Sapporo", "San Diego", "Monterrey"}, false, "8.5 runs"},
	}
}

// book is the sportsbook. A customer's balance is always their completed
// deposits and payouts, less their stakes and completed withdrawals.
type book struct {
	random *rand.Rand
	sports []*sport
	now    time.Time

	customers []*customer
	events    []*event
	pending   []*payment
	// The last ids given out.
	eventID, marketID, betID, paymentID int64

	changes []change
}

// openBook plays the book's history up to now, and returns every row that it left.
func openBook(seed uint64, now time.Time) (*book, []row) {
	b := &book{random: rand.New(rand.NewPCG(seed, 0)), sports: sports()}
	start := now.Add(-historyLength)
	for i := range firstCustomers {
		b.now = start.Add(-time.Duration(firstCustomers-i) * 5 * time.Hour).Add(b.upTo(time.Hour))
		b.signUp()
	}
	var rows []row
	deleted := map[row]bool{}
	for at := start; at.Before(now); {
		// The pace falls towards the present, so that the events still open end soon.
		pace := min(max(float64(now.Sub(at))/float64(20*time.Minute), 1), historyPace)
		for _, change := range b.step(at, pace) {
			switch change.op {
			case opCreate:
				rows = append(rows, change.row)
			case opDelete:
				deleted[change.row] = true
			}
		}
		at = at.Add(b.upTo(time.Duration(pace * float64(8*time.Second))))
	}
	return b, slices.DeleteFunc(rows, func(r row) bool { return deleted[r] })
}

// step moves the book on to now, and returns what changed since the last step.
func (b *book) step(now time.Time, pace float64) []change {
	b.now = now
	b.pending = slices.DeleteFunc(b.pending, b.resolve)
	b.events = slices.DeleteFunc(b.events, b.play)
	for len(b.events) < openEvents {
		b.schedule(pace)
	}
	b.moveOdds(pick(b, b.events))
	for range 1 + b.random.IntN(5) {
		b.placeBet()
	}
	if b.chance(0.05) && len(b.customers) < maxCustomers {
		b.signUp()
	}
	changes := b.changes
	b.changes = nil
	return changes
}

// note records a change. Rows are written out after the step, so they show its end.
func (b *book) note(op string, r row) { b.changes = append(b.changes, change{op, r}) }

func (b *book) chance(probability float64) bool { return b.random.Float64() < probability }

func (b *book) upTo(limit time.Duration) time.Duration {
	return time.Duration(b.random.Int64N(int64(limit)))
}

func pick[T any](b *book, choices []T) T { return choices[b.random.IntN(len(choices))] }

func (b *book) signUp() {
	c := &customer{id: int64(len(b.customers) + 1), tier: "standard", usualStake: pick(b, []cents{200, 500, 500, 1000, 1000, 2000}), createdAt: b.now}
	c.handle = fmt.Sprintf("%s_%s%d",
		pick(b, []string{"lucky", "swift", "quiet", "bold", "amber", "rapid", "steady", "wild", "polar", "neon", "rusty", "cosmic"}),
		pick(b, []string{"otter", "falcon", "badger", "comet", "lynx", "heron", "walrus", "maple", "pebble", "marlin", "bison", "gecko"}), c.id)
	c.country = pick(b, []string{"GB", "GB", "GB", "IE", "DE", "DE", "ES", "SE", "CA", "CA", "NZ", "BR"})
	switch {
	case b.chance(0.02):
		c.tier, c.usualStake = "vip", 15*c.usualStake
	case b.chance(0.15):
		c.tier, c.usualStake = "gold", 3*c.usualStake
	}
	b.customers = append(b.customers, c)
	b.note(opCreate, c)
	b.pay(c, "deposit", 10*c.usualStake)
}

func (b *book) schedule(pace float64) {
	b.eventID++
	s := pick(b, b.sports)
	order := b.random.Perm(len(s.teams))
	home, away := s.teams[order[0]], s.teams[order[1]]
	e := &event{id: b.eventID, sport: s, name: home + " v " + away, status: "scheduled"}
	e.startsAt = b.now.Add(time.Duration(pace * float64(time.Minute+b.upTo(8*time.Minute)))).Truncate(time.Minute)
	e.endsAt = e.startsAt.Add(time.Duration(pace * float64(2*time.Minute+b.upTo(2*time.Minute))))
	b.events = append(b.events, e)
	b.note(opCreate, e)

	if s.hasDraws {
		b.offer(e, "Match result", 0.4, home, "Draw", away)
	} else {
		b.offer(e, "Match result", 0.5, home, away)
	}
	b.offer(e, "Total", 0.15, "Over "+s.total, "Under "+s.total)
}

func (b *book) offer(e *event, name string, spread float64, selections ...string) {
	var contest []*market
	for _, selection := range selections {
		b.marketID++
		contest = append(contest, &market{id: b.marketID, event: e, name: name, selection: selection, status: "open", chance: 1})
	}
	e.contests = append(e.contests, contest)
	b.price(contest, spread, opCreate)
}

func (b *book) moveOdds(e *event) {
	spread := 0.01
	if e.status == "live" {
		spread = 0.05
	}
	b.price(pick(b, e.contests), spread, opUpdate)
}

// price shifts the chances in a contest at random, and sets the odds from them.
func (b *book) price(contest []*market, spread float64, op string) {
	total := 0.0
	for _, m := range contest {
		m.chance = max(m.chance*math.Exp(spread*b.random.NormFloat64()), 0.03)
		total += m.chance
	}
	for _, m := range contest {
		m.chance /= total
		m.odds, m.updatedAt = max(cents(100/(m.chance*overround)), 101), b.now
		b.note(op, m)
	}
}

func (b *book) placeBet() {
	// A few customers place most of the bets.
	c := b.customers[int(math.Pow(b.random.Float64(), 2)*float64(len(b.customers)))]
	stake := max(cents(float64(c.usualStake)*math.Exp(0.6*b.random.NormFloat64()))/50*50, 50)
	if stake > c.balance {
		b.pay(c, "deposit", pick(b, []cents{5, 10, 20})*c.usualStake)
		return
	}
	if c.balance > 25*c.usualStake && b.chance(0.2) {
		b.pay(c, "withdrawal", c.balance/2000*1000)
	}
	e := pick(b, b.events)
	m := pick(b, pick(b, e.contests))
	b.betID++
	placed := &bet{id: b.betID, customer: c, market: m, stake: stake, odds: m.odds, status: "open", inPlay: e.status == "live", placedAt: b.now}
	switch {
	case b.now.Sub(c.createdAt) < 3*24*time.Hour && b.chance(0.3):
		placed.promotion, placed.odds = "welcome_boost", m.odds+(m.odds-100)/4
	case b.chance(0.05):
		placed.promotion, placed.odds = "daily_boost", m.odds+(m.odds-100)/10
	}
	e.bets = append(e.bets, placed)
	b.note(opCreate, placed)
	b.credit(c, -stake)
}

func (b *book) credit(c *customer, amount cents) {
	c.balance += amount
	b.note(opUpdate, c)
}

// play starts or ends an event whose time has come, and reports whether it is over.
func (b *book) play(e *event) bool {
	if e.status == "scheduled" && b.now.After(e.startsAt) {
		e.status = "live"
		b.note(opUpdate, e)
	}
	if b.now.Before(e.endsAt) {
		return false
	}
	e.status = "finished"
	b.note(opUpdate, e)
	for _, contest := range e.contests {
		winner, draw := 0, b.random.Float64()
		for ; winner < len(contest)-1 && draw >= contest[winner].chance; winner++ {
			draw -= contest[winner].chance
		}
		for i, m := range contest {
			if m.status, m.updatedAt = "lost", b.now; i == winner {
				m.status = "won"
			}
			b.note(opUpdate, m)
		}
	}
	for _, placed := range e.bets {
		if placed.status, placed.settledAt = placed.market.status, b.now; placed.status == "won" {
			placed.payout = placed.stake * placed.odds / 100
			b.credit(placed.customer, placed.payout)
		}
		b.note(opUpdate, placed)
	}
	return true
}

func (b *book) pay(c *customer, kind string, amount cents) {
	b.paymentID++
	p := &payment{
		id: b.paymentID, reference: uuid.NewSHA1(uuid.NameSpaceOID, binary.BigEndian.AppendUint64(nil, b.random.Uint64())), customer: c,
		kind: kind, method: pick(b, []string{"card", "card", "card", "wallet", "wallet", "bank"}), status: "pending", amount: amount, createdAt: b.now,
	}
	b.pending = append(b.pending, p)
	b.note(opCreate, p)
}

// resolve may end a pending payment, and reports whether it did. One that is abandoned is deleted.
func (b *book) resolve(p *payment) bool {
	amount := p.amount
	if p.kind == "withdrawal" {
		amount = -amount
	}
	switch {
	case !b.chance(0.2):
		return false
	case b.chance(0.06):
		b.note(opDelete, p)
		return true
	case b.chance(0.04) || p.customer.balance+amount < 0:
		p.status = "declined"
	default:
		p.status = "completed"
		b.credit(p.customer, amount)
	}
	b.note(opUpdate, p)
	return true
}
