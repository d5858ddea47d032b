package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyThePagesFilesAreOpen(t *testing.T) {
	c, _ := onEngine(t)
	for _, path := range []string{"/", "/assets/app.js", "/assets/style.css"} {
		answer := c.get(path)
		require.Equal(t, http.StatusOK, answer.Code, path)
		require.Contains(t, answer.Header().Get("Content-Security-Policy"), "default-src 'none'")
	}
	for _, path := range []string{"/page/session", "/page/overview", "/page/table", "/page/commits", "/page/lineage", "/page/marts", "/api/v1/freshness", "/metrics", "/debug/pprof/"} {
		require.Equal(t, http.StatusUnauthorized, c.get(path).Code, path)
	}
	// A browser adds a remembered basic login by itself, so that must never run a statement.
	r := c.request(http.MethodPost, "/page/sql", script{"sql": "SELECT 1", "rows": 1})
	r.SetBasicAuth("root", password)
	require.Equal(t, http.StatusUnauthorized, c.send(r).Code)
}

func TestSessionNeedsBothOfItsHalves(t *testing.T) {
	c, _ := onEngine(t)
	root := c.as("root")
	require.True(t, root.isLoggedIn())
	require.True(t, root.cookie.HttpOnly)
	require.Equal(t, http.SameSiteStrictMode, root.cookie.SameSite)

	cookieOnly, proofOnly := root, root
	cookieOnly.proof, proofOnly.cookie = c.as("root").proof, nil
	require.False(t, cookieOnly.isLoggedIn())
	require.False(t, proofOnly.isLoggedIn())

	require.Equal(t, http.StatusOK, root.send(root.request(http.MethodDelete, "/page/session", nil)).Code)
	require.False(t, root.isLoggedIn())
}

func TestSessionEndsWithItsAccount(t *testing.T) {
	c, _ := onEngine(t)
	root := c.as("root")
	for _, change := range []string{
		"DROP USER ann", "DROP USER ann; " + createUser("ann"), "ALTER USER ann IDENTIFIED BY 'another'",
		"ALTER USER ann ACCOUNT LOCK", "ALTER USER ann REQUIRE SSL",
	} {
		root.run("DROP USER IF EXISTS ann; " + createUser("ann"))
		ann := c.as("ann")
		root.run("GRANT SELECT ON raw.* TO ann")
		require.True(t, ann.isLoggedIn())
		root.run(change)
		require.False(t, ann.isLoggedIn(), change)
	}
}

func TestSessionsExpireAndAreBounded(t *testing.T) {
	c, now := onEngine(t)
	unused, watched := c.as("root"), c.as("root")
	for hours := 10; hours <= 30*24; hours += 10 {
		*now = now.Add(10 * time.Hour)
		require.True(t, watched.isLoggedIn())
		if hours == 20 {
			require.False(t, unused.isLoggedIn())
		}
	}
	*now = now.Add(time.Hour)
	require.False(t, watched.isLoggedIn())

	first := c.as("root")
	*now = now.Add(time.Second)
	second := c.as("root")
	for range 99 {
		c.as("root")
	}
	require.False(t, first.isLoggedIn())
	require.True(t, second.isLoggedIn())
}

func TestOtherMachinesNeedTLS(t *testing.T) {
	c, _ := onEngine(t)
	c.as("root").run(createUser("near@localhost"))
	c.peer = "192.0.2.7:5000"
	for _, c.origin = range []string{local, "http://lake.example:8080"} {
		require.Equal(t, http.StatusForbidden, c.tryLogin("root", password).Code)
		answer := c.get("/metrics")
		require.Equal(t, http.StatusForbidden, answer.Code)
		require.Empty(t, answer.Header().Get("WWW-Authenticate"), "a password is not invited in clear text")
	}
	require.Equal(t, "https://lake.example:8080/", c.get("/").Header().Get("Location"))

	c.origin = "https://lake.example:8080"
	root := c.as("root")
	require.True(t, root.isLoggedIn())
	require.True(t, root.cookie.Secure)
	require.Equal(t, http.StatusUnauthorized, c.tryLogin("near", password).Code)
}

func TestPlainHTTPMustNameThisMachine(t *testing.T) {
	c, _ := onEngine(t)
	for host, status := range map[string]int{
		"localhost": http.StatusOK, "127.0.0.1:8080": http.StatusOK, "[::1]:8080": http.StatusOK,
		"rebound.example:8080": http.StatusForbidden, "localhost.rebound.example": http.StatusForbidden,
	} {
		c.origin = "http://" + host
		require.Equal(t, status, c.tryLogin("root", password).Code, host)
	}
}

func TestOtherSitesAreRefused(t *testing.T) {
	c, _ := onEngine(t)
	root := c.as("root")
	status := func(method, path, header, value string) int {
		r := root.request(method, path, script{"sql": "SELECT 1", "rows": 1, "user": "root", "password": password})
		r.SetBasicAuth("root", password)
		r.Header.Set(header, value)
		return root.send(r).Code
	}
	for _, path := range []string{"/page/sql", "/page/session"} {
		require.Equal(t, http.StatusOK, status(http.MethodPost, path, "Origin", local))
		require.Equal(t, http.StatusForbidden, status(http.MethodPost, path, "Origin", "http://localhost:3000"))
		require.Equal(t, http.StatusForbidden, status(http.MethodPost, path, "Sec-Fetch-Site", "cross-site"))
	}
	require.Equal(t, http.StatusOK, status(http.MethodGet, "/debug/pprof/", "Sec-Fetch-Site", "none"))
	require.Equal(t, http.StatusForbidden, status(http.MethodGet, "/debug/pprof/", "Sec-Fetch-Site", "same-site"))
	require.Equal(t, http.StatusOK, status(http.MethodGet, "/", "Sec-Fetch-Site", "cross-site"), "a link to the page works")
}

func TestGuessingIsSlowed(t *testing.T) {
	c, now := onEngine(t)
	c.as("root").run("CREATE USER ann IDENTIFIED WITH mysql_native_password BY '" + password + "'")
	for range 5 {
		require.Equal(t, http.StatusUnauthorized, c.tryLogin("ann", "wrong").Code)
	}
	answer := c.getAs("ann", password, "/metrics")
	require.Equal(t, http.StatusTooManyRequests, answer.Code, "a right guess is not told apart")
	require.Equal(t, "12", answer.Header().Get("Retry-After"))

	c.as("root")
	elsewhere := c
	elsewhere.origin, elsewhere.peer = "https://lake.example", "192.0.2.7:5000"
	elsewhere.as("ann")
	*now = now.Add(12 * time.Second)
	c.as("ann")

	for i := range 30 {
		elsewhere.peer = fmt.Sprintf("[2001:db8::%d]:5000", i+1)
		require.Equal(t, http.StatusUnauthorized, elsewhere.tryLogin(fmt.Sprint("user", i), "wrong").Code)
	}
	require.Equal(t, http.StatusTooManyRequests, elsewhere.tryLogin("root", password).Code)
	require.Equal(t, http.StatusRequestEntityTooLarge, c.tryLogin("root", strings.Repeat("x", 5000)).Code)
}
