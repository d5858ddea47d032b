// Package receiver is an HTTP server on loopback that stands in for the services that take alerts.
package receiver

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Request is one that was accepted.
type Request struct {
	Path   string
	Header http.Header
	Body   map[string]any
}

// Receiver records what is posted to it.
type Receiver struct {
	URL string

	t        testing.TB
	mu       sync.Mutex
	status   int
	refused  int
	requests []Request
}

// Start returns a receiver that accepts everything, and stops when the test ends.
func Start(t testing.TB) *Receiver {
	r := &Receiver{t: t, status: http.StatusAccepted}
	server := httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	var body map[string]any
	assert.Equal(r.t, http.MethodPost, request.Method)
	assert.NoError(r.t, json.NewDecoder(request.Body).Decode(&body))
	r.mu.Lock()
	defer r.mu.Unlock()
	if w.WriteHeader(r.status); r.status != http.StatusAccepted {
		r.refused++
		return
	}
	r.requests = append(r.requests, Request{request.URL.Path, request.Header, body})
}

// Answer sets the status of later answers, and returns how many requests have been refused.
func (r *Receiver) Answer(status int) (refused int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
	return r.refused
}

// Requests returns those accepted so far.
func (r *Receiver) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// Notices returns a webhook's messages so far, each as its state and kind, such as "firing behind".
func (r *Receiver) Notices() (notices []string) {
	for _, request := range r.Requests() {
		notices = append(notices, fmt.Sprint(request.Body["state"], " ", request.Body["kind"]))
	}
	return notices
}

// Await waits for as many messages as are given, requires them to be all of Notices, and returns the last one's body.
func (r *Receiver) Await(notices ...string) map[string]any {
	r.t.Helper()
	assert.Eventually(r.t, func() bool { return len(r.Requests()) >= len(notices) }, 3*time.Minute, 20*time.Millisecond)
	require.Equal(r.t, notices, r.Notices(), r.Requests())
	return r.Requests()[len(notices)-1].Body
}
