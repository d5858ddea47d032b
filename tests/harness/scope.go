//go:build linux

// Package harness starts real servers, clients and the tarn binary on loopback, for tests and benchmarks.
// tools/install.sh installs them. Whatever a function starts stops with its T, or when this process dies.
package harness

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
)

// T is the part of testing.TB that the harness needs.
type T interface {
	require.TestingT
	Helper()
	Logf(format string, args ...any)
	Cleanup(func())
	TempDir() string
	Failed() bool
}

// Run gives a T to code outside a test, cleans up after it, and reports whether it succeeded.
func Run(body func(T)) bool {
	s := &scope{}
	s.call(func() { body(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		s.call(cleanup)
	}
	return !s.failed
}

type scope struct {
	cleanups []func()
	failed   bool
}

// call runs f in a goroutine of its own, which FailNow may end.
func (s *scope) call(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (s *scope) Helper()                         {}
func (s *scope) Failed() bool                    { return s.failed }
func (s *scope) Cleanup(f func())                { s.cleanups = append(s.cleanups, f) }
func (s *scope) Logf(format string, args ...any) { log.Printf(format, args...) }

func (s *scope) Errorf(format string, args ...any) {
	s.failed = true
	log.Printf(format, args...)
}

func (s *scope) FailNow() {
	s.failed = true
	runtime.Goexit()
}

func (s *scope) TempDir() string {
	dir, err := os.MkdirTemp("", "tarn-")
	require.NoError(s, err)
	s.Cleanup(func() { require.NoError(s, os.RemoveAll(dir)) })
	return dir
}

// patience bounds every wait. It is far above what a step needs, as test machines are shared.
const patience = 3 * time.Minute

// Await polls check until it returns nil, and fails with its last error if that takes too long.
func Await(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			require.FailNow(t, fmt.Sprintf("gave up waiting for %s: %v", what, err))
		}
		time.Sleep(pause)
	}
}
