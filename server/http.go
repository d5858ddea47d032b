package server

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"time"
)

func (s *Server) serveHTTP(listener net.Listener, certificate *tls.Config) {
	s.httpAddr = listener.Addr()
	s.http = &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug),
	}
	if certificate != nil {
		listener = tls.NewListener(listener, certificate)
	}
	s.serve(func() error { return s.http.Serve(listener) })
}

func (s *Server) routes() http.Handler {
	profiles := http.NewServeMux()
	profiles.HandleFunc("/debug/pprof/", pprof.Index)
	profiles.HandleFunc("/debug/pprof/profile", pprof.Profile)
	profiles.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	profiles.HandleFunc("/debug/pprof/trace", pprof.Trace)

	mux := http.NewServeMux()
	mux.Handle("/debug/pprof/", requireLogin(s.engine.IsAdministrator, profiles))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.ready.Load() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	return mux
}

// requireLogin admits the SQL accounts that authenticate accepts. It never invites a password over a network in clear text.
func requireLogin(authenticate func(user, host, password string) bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr) // one that does not parse is not on loopback
		if r.TLS == nil && !peer.Addr().IsLoopback() {
			http.Error(w, "a login from another machine needs TLS: start the server with --tls-cert and --tls-key", http.StatusForbidden)
			return
		}
		if user, password, ok := r.BasicAuth(); !ok || !authenticate(user, peer.Addr().Unmap().String(), password) {
			w.Header().Set("WWW-Authenticate", `Basic realm="tarn", charset="UTF-8"`)
			http.Error(w, "log in with an administrator's SQL account", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
