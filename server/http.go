package server

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"tarn/server/web"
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
	if certificate == nil {
		certificate = s.mysql.TLS() // the generated one
	}
	s.serve(func() error { return s.http.Serve(web.WithOptionalTLS(listener, certificate)) })
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", web.New(web.Config{
		Engine: s.engine, Catalog: s.catalog, Ready: s.ready.Load, History: s.monitoring.freshness.History,
		Metrics: s.monitoring.metrics.Serve, Now: time.Now, Logger: s.config.Logger,
	}))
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
