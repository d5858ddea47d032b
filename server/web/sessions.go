package web

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"tarn/catalog/access"
)

const (
	sessionIdleMax = 12 * time.Hour
	// sessionAgeMax is long, for a screen on a wall.
	sessionAgeMax         = 30 * 24 * time.Hour
	sessionsPerAccountMax = 100
)

// sessionKey is a hash, so that the time of a lookup says nothing about the secrets.
type sessionKey [sha256.Size]byte

func keyOf(token, proof string) sessionKey { return sha256.Sum256([]byte(token + " " + proof)) }

type session struct {
	user, account string
	passwordHash  []byte
	started, used time.Time
}

func (s session) expired(now time.Time) bool {
	return now.Sub(s.used) > sessionIdleMax || now.Sub(s.started) > sessionAgeMax
}

// sessions holds the page's logins, in memory only.
type sessions struct {
	now  func() time.Time
	mu   sync.Mutex
	open map[sessionKey]session
}

func newSessions(now func() time.Time) *sessions {
	return &sessions{now: now, open: map[sessionKey]session{}}
}

// start returns a new session's two secrets. An account that has too many loses the one longest unused.
func (s *sessions) start(account *access.Account) (token, proof string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, count := s.now(), 0
	var stalest sessionKey
	for key, other := range s.open {
		if other.expired(now) {
			delete(s.open, key)
		} else if other.account == account.ID {
			if count++; count == 1 || other.used.Before(s.open[stalest].used) {
				stalest = key
			}
		}
	}
	if count >= sessionsPerAccountMax {
		delete(s.open, stalest)
	}
	token, proof = rand.Text(), rand.Text()
	s.open[keyOf(token, proof)] = session{account.Name.User, account.ID, account.Password.Hash, now, now}
	return token, proof
}

func (s *sessions) use(key sessionKey) (session, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held, ok := s.open[key]
	if !ok || held.expired(s.now()) {
		return session{}, false
	}
	held.used = s.now()
	s.open[key] = held
	return held, true
}

func (s *sessions) end(key sessionKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, key)
}
