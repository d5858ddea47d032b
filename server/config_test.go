package server

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSize(t *testing.T) {
	for text, want := range map[string]Size{"4GB": 4 << 30, "1.5 gib": 3 << 29, "512m": 512 << 20, "1000": 1000} {
		var size Size
		require.NoError(t, size.UnmarshalText([]byte(text)))
		require.Equal(t, want, size)
	}
	for _, text := range []string{"", "GB", "-1GB", "0", "4XB", "1e3", "1.2.3", "99999999TB"} {
		require.ErrorContains(t, new(Size).UnmarshalText([]byte(text)), "is not a size")
	}
}

func TestLoginOverHTTPNeedsLoopbackOrTLS(t *testing.T) {
	handler := requireLogin(func(user, _, password string) bool { return user == "root" && password == "right" }, http.NotFoundHandler())
	for _, c := range []struct {
		peer, password string
		tls            *tls.ConnectionState
		want           int
	}{
		{"127.0.0.1:1", "right", nil, http.StatusNotFound},
		{"[::1]:1", "right", nil, http.StatusNotFound},
		{"127.0.0.1:1", "wrong", nil, http.StatusUnauthorized},
		{"192.0.2.1:1", "right", nil, http.StatusForbidden},
		{"192.0.2.1:1", "right", &tls.ConnectionState{}, http.StatusNotFound},
		{"192.0.2.1:1", "", &tls.ConnectionState{}, http.StatusUnauthorized},
	} {
		request, reply := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.RemoteAddr, request.TLS = c.peer, c.tls
		request.SetBasicAuth("root", c.password)
		handler.ServeHTTP(reply, request)
		require.Equal(t, c.want, reply.Code, c)
	}
}
