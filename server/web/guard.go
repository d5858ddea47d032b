package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// contentPolicy lets the page load only its own files, and makes the browser refuse to turn any string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guarded turns away what no path should see: clear text from a network, and requests that another site caused.
func guarded(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return answering(func(w http.ResponseWriter, r *http.Request) error {
		for name, value := range map[string]string{
			"Content-Security-Policy":      contentPolicy,
			"Cache-Control":                "no-store",
			"Cross-Origin-Opener-Policy":   "same-origin",
			"Cross-Origin-Resource-Policy": "same-origin",
			"Referrer-Policy":              "same-origin",
			"X-Content-Type-Options":       "nosniff",
		} {
			w.Header().Set(name, value)
		}
		isEntrance := r.Method == http.MethodGet && r.URL.Path == "/"
		switch {
		case !isPrivate(r) && isEntrance:
			http.Redirect(w, r, (&url.URL{Scheme: "https", Host: r.Host, Path: "/"}).String(), http.StatusTemporaryRedirect)
		case !isPrivate(r):
			return refusal{http.StatusForbidden, "use https:// on this port: plain HTTP is only for localhost"}
		case origins.Check(r) != nil, isFromElsewhere(r) && !isEntrance:
			return refusal{http.StatusForbidden, "requests from other sites are refused"}
		default:
			next.ServeHTTP(w, r)
		}
		return nil
	})
}

// isPrivate reports whether a request is encrypted, or both came from this machine and was meant for it.
// The second half stops a site that has pointed its own name at 127.0.0.1. Over TLS, the certificate does.
func isPrivate(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	named, _ := netip.ParseAddr(host) // one that does not parse is not on loopback
	isLocal := strings.EqualFold(host, "localhost") || named.IsLoopback() || named.IsUnspecified()
	return r.TLS != nil || isLocal && peerOf(r).IsLoopback()
}

// isFromElsewhere covers reads too, to which a browser would add a basic login that it remembers.
func isFromElsewhere(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "cross-site" || site == "same-site"
}

func peerOf(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // always an address and a port
	return peer.Addr().Unmap().WithZone("")
}
