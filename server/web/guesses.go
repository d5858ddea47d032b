package web

import (
	"crypto/sha256"
	"maps"
	"net/netip"
	"sync"
	"time"
)

// A client may fail so many logins at once, and then as many in each guessWindow.
const (
	guessWindow      = time.Minute
	guessesAtOneUser = 5
	guessesInAll     = 30
	// ipv6NetworkBits is the size of network that one subscriber is given.
	ipv6NetworkBits = 64
)

// guesser is a client, and the hash of the name that it tries, or zero for all names. There is
// no count by name alone, which would let anyone lock a user out from everywhere.
type guesser struct {
	network netip.Prefix
	user    [sha256.Size]byte
}

// guesses slows the guessing of passwords.
type guesses struct {
	now func() time.Time
	// mu is held during a check, so that guesses sent together all count, and hashing takes one core at most.
	mu sync.Mutex
	// forgiven says when each guesser's failures will all have lapsed.
	forgiven map[guesser]time.Time
	swept    time.Time
}

func newGuesses(now func() time.Time) *guesses {
	return &guesses{now: now, forgiven: map[guesser]time.Time{}}
}

// try runs a check of a password, unless the client must first wait.
func (g *guesses) try(peer netip.Addr, user string, check func() bool) (right bool, wait time.Duration) {
	network, _ := peer.Prefix(min(peer.BitLen(), ipv6NetworkBits)) // fails only for a length beyond the address's
	costs := map[guesser]time.Duration{
		{network, sha256.Sum256([]byte(user))}: guessWindow / guessesAtOneUser,
		{network: network}:                     guessWindow / guessesInAll,
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.now()
	if now.Sub(g.swept) > guessWindow {
		maps.DeleteFunc(g.forgiven, func(_ guesser, at time.Time) bool { return at.Before(now) })
		g.swept = now
	}
	debtAfter := func(who guesser) time.Duration { return max(g.forgiven[who].Sub(now), 0) + costs[who] }
	for who := range costs {
		wait = max(wait, debtAfter(who)-guessWindow)
	}
	if wait > 0 {
		return false, wait
	}
	if check() {
		return true, 0
	}
	for who := range costs {
		g.forgiven[who] = now.Add(debtAfter(who))
	}
	return false, 0
}
