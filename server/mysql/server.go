// Package mysql serves a query engine over the MySQL client/server protocol.
package mysql

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"tarn/catalog/query"
)

const (
	// acceptPause spaces out attempts while the process is out of file descriptors.
	acceptPause = 100 * time.Millisecond
	// generatedCertificateYears outlasts any process, since nothing renews the certificate.
	generatedCertificateYears = 10
)

// Config is what a Server needs.
type Config struct {
	Address string
	Engine  *query.Engine
	// TLS holds the server's certificate. If nil, a self-signed one is generated and kept in memory.
	TLS    *tls.Config
	Logger *slog.Logger
	// SpoolDir is an existing folder for the rows of large cursors.
	SpoolDir string
}

// Server accepts MySQL clients. TLS is always offered, and required of clients that are not on loopback.
type Server struct {
	engine   *query.Engine
	tls      *tls.Config
	logger   *slog.Logger
	spoolDir string
	listener net.Listener
	slots    chan struct{}

	ctx         context.Context
	cancel      context.CancelFunc
	mu          sync.Mutex // orders the start of a connection against Close
	connections sync.WaitGroup
}

// Listen binds the address. Clients are answered once Serve is called.
func Listen(config Config) (*Server, error) {
	s := &Server{engine: config.Engine, tls: config.TLS, logger: config.Logger, spoolDir: config.SpoolDir, slots: make(chan struct{}, query.ConnectionsMax)}
	if s.tls == nil {
		certificate, err := selfSignedCertificate()
		if err != nil {
			return nil, fmt.Errorf("generate a TLS certificate: %w", err)
		}
		s.tls = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	var err error
	if s.listener, err = net.Listen("tcp", config.Address); err != nil {
		return nil, fmt.Errorf("listen for MySQL clients: %w", err)
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

func selfSignedCertificate() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "tarn"},
		NotBefore:   time.Now().AddDate(0, 0, -1),
		NotAfter:    time.Now().AddDate(generatedCertificateYears, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, err
}

// Addr returns the address that the server is bound to.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Serve answers clients, and returns nil once Close is called.
func (s *Server) Serve() error {
	for {
		socket, err := s.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil:
			s.logger.Warn("cannot accept a MySQL client", "error", err)
			time.Sleep(acceptPause)
		default:
			s.start(socket)
		}
	}
}

func (s *Server) start(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		_ = socket.Close()
		return
	}
	s.connections.Go(func() { s.serveSocket(socket) })
}

// Close stops listening, cancels the running statements and waits for every connection to end.
func (s *Server) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	err := s.listener.Close()
	s.connections.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
