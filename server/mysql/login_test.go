package mysql

import (
	"bytes"
	"context"
	"database/sql"
	"net"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/storage/blob/blobtest"
)

// recorded keeps what passes in both directions.
type recorded struct {
	net.Conn
	wire *bytes.Buffer
}

func (r recorded) Read(into []byte) (int, error) {
	n, err := r.Conn.Read(into)
	r.wire.Write(into[:n])
	return n, err
}

func (r recorded) Write(data []byte) (int, error) {
	r.wire.Write(data)
	return r.Conn.Write(data)
}

// logIn returns the bytes that a login and a logout put on the wire.
func (f fixture) logIn(login, options string) (string, error) {
	config, err := driver.ParseDSN(login + "@tcp(" + f.server.Addr().String() + ")/?" + options)
	require.NoError(f, err)
	var wire bytes.Buffer
	config.Logger = &driver.NopLogger{}
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		return recorded{socket, &wire}, err
	}
	connector, err := driver.NewConnector(config)
	require.NoError(f, err)
	db := sql.OpenDB(connector)
	err = db.Ping()
	require.NoError(f, db.Close())
	return wire.String(), err
}

func TestAuthenticationPlugins(t *testing.T) {
	const long = "a-password-that-is-longer-than-the-challenge"
	store := blobtest.NewMemory(time.Now)
	root := serve(t, laketest.Open(t, store)).root("")
	for _, text := range []string{
		"CREATE USER plain IDENTIFIED BY '" + long + "', secure IDENTIFIED BY 'secret', old IDENTIFIED WITH mysql_native_password BY 'secret'",
		"CREATE USER strict IDENTIFIED BY 'secret' REQUIRE SSL", "CREATE USER locked IDENTIFIED BY 'secret' ACCOUNT LOCK",
		"CREATE USER far@'10.0.0.0/8' IDENTIFIED BY 'secret', near@localhost IDENTIFIED BY 'secret'", "CREATE ROLE staff",
	} {
		_, err := root.Exec(text)
		require.NoError(t, err)
	}

	f := serve(t, laketest.Open(t, store)) // this server has seen no password
	const tls, key = "tls=skip-verify", "PUBLIC KEY"
	for _, exchangesKey := range []bool{true, false} {
		wire, err := f.logIn("plain:"+long, "allowNativePasswords=false")
		require.NoError(t, err)
		require.Equal(t, exchangesKey, bytes.Contains([]byte(wire), []byte(key)))
		require.NotContains(t, wire, long)
	}
	for _, c := range [][2]string{
		{"secure:secret", tls}, {"secure:secret", ""}, {"old:secret", ""}, {"old:secret", tls + "&allowNativePasswords=false"},
		{"strict:secret", tls}, {"near:secret", tls},
	} {
		wire, err := f.logIn(c[0], c[1])
		require.NoError(t, err, c)
		require.NotContains(t, wire, key, c)
	}
	_, err := f.logIn("strict:secret", "")
	requireCode(t, "1045 28000", err)

	_, err = f.root("").Exec("SET PASSWORD FOR secure = 'changed'")
	require.NoError(t, err)
	for _, login := range []string{"secure:secret", "old:wrong", "old", "locked:secret", "far:secret", "staff", "staff:secret", "absent:secret"} {
		for _, options := range []string{"", tls} {
			_, err := f.logIn(login, options)
			requireCode(t, "1045 28000", err)
		}
	}
}
