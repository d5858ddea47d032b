package mysql

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	driver "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"tarn/catalog/duckdb/laketest"
	"tarn/catalog/query"
)

// rawClient speaks to a connection that has logged in, since go-sql-driver has no cursors.
type rawClient struct {
	t      *testing.T
	server *connection
	socket *recorder
}

// recorder is a socket that keeps what is written to it.
type recorder struct {
	net.Conn
	sent bytes.Buffer
}

func (r *recorder) Write(data []byte) (int, error)   { return r.sent.Write(data) }
func (r *recorder) SetWriteDeadline(time.Time) error { return nil }

func (f fixture) rawClient(t *testing.T) rawClient {
	socket := &recorder{}
	c := &connection{server: f.server, ctx: t.Context(), out: packetWriter{socket: socket}, capabilities: capDeprecateEOF}
	c.session = f.engine.NewSession(query.Identity{User: "root", Host: "127.0.0.1"})
	require.NoError(t, c.session.Use(t.Context(), laketest.Database))
	t.Cleanup(c.session.Close)
	t.Cleanup(c.statements.closeCursors)
	return rawClient{t, c, socket}
}

// send returns the packets of the answer to a command with some 4-byte fields.
func (c rawClient) send(code byte, text string, numbers ...uint32) (answer [][]byte) {
	packet := append([]byte{code}, text...)
	for _, number := range numbers {
		packet = binary.LittleEndian.AppendUint32(packet, number)
	}
	if err := c.server.dispatch(command{packet: packet}); err != nil {
		c.server.writeError(err)
	}
	require.NoError(c.t, c.server.out.flush())
	for c.socket.sent.Len() > 0 {
		next, _, err := readPacket(&c.socket.sent, frameBytesMax)
		require.NoError(c.t, err)
		answer = append(answer, next)
	}
	return answer
}

// fetch returns the one BIGINT of each row, and the closing status.
func (c rawClient) fetch(id, count uint32) (values []int, status uint16) {
	answer := c.send(comStmtFetch, "", id, count)
	end := answer[len(answer)-1]
	require.EqualValues(c.t, markEOF, end[0], "%q", end)
	for _, row := range answer[:len(answer)-1] {
		values = append(values, int(binary.LittleEndian.Uint64(row[2:])))
	}
	return values, binary.LittleEndian.Uint16(end[3:]) &^ statusAutocommit
}

func TestCursors(t *testing.T) {
	f := serve(t, laketest.InMemory(t))
	const count = 50_000 // enough for a file
	f.numbers(count)
	c := f.rawClient(t)
	open := func(id byte) [][]byte { return c.send(comStmtExecute, string([]byte{id, 0, 0, 0, 1}), 1) }
	c.send(comStmtPrepare, "SELECT n FROM numbers ORDER BY n")
	c.send(comStmtPrepare, "SELECT n FROM numbers ORDER BY n DESC LIMIT 2")
	require.Contains(t, string(c.send(comStmtFetch, "", 1, 1)[0]), "no open cursor")
	require.Len(t, open(1), 3)
	require.Len(t, open(2), 3)

	first, status := c.fetch(1, 2)
	require.EqualValues(t, statusCursorExists, status)
	c.send(comQuery, "DROP TABLE numbers")
	last, status := c.fetch(2, 5)
	require.EqualValues(t, statusLastRowSent, status)
	rest, status := c.fetch(1, count)
	require.EqualValues(t, statusLastRowSent, status)
	all := append(first, rest...)
	require.Len(t, all, count)
	require.IsIncreasing(t, all)
	require.Equal(t, []int{all[count-1], all[count-2]}, last)
	require.Empty(t, c.server.statements.withCursor)

	c.send(comStmtPrepare, "SELECT 1")
	for _, closing := range []byte{comStmtReset, comStmtClose} {
		open(3)
		require.Len(t, c.server.statements.withCursor, 1)
		c.send(closing, "", 3)
		require.Empty(t, c.server.statements.withCursor)
	}
}

func TestLocalFiles(t *testing.T) {
	f := serve(t, laketest.InMemory(t))
	db := f.root("")
	f.query(db, "CREATE TABLE loaded (n INT NOT NULL)")
	load := func(content string) error {
		driver.RegisterReaderHandler(t.Name(), func() io.Reader { return strings.NewReader(content) })
		defer driver.DeregisterReaderHandler(t.Name())
		_, err := db.Exec(fmt.Sprintf("LOAD DATA LOCAL INFILE 'Reader::%s' INTO TABLE loaded", t.Name()))
		return err
	}
	many := strings.Repeat("1\n", 200_000)
	require.NoError(t, load(""))
	require.NoError(t, load(many))
	requireCode(t, "1366 HY000", load("\x01 looks like COM_QUIT\n"+many))
	require.Equal(t, []string{"200000"}, f.query(db, "SELECT SUM(n) FROM loaded"))
}

func TestAnIdleClientIsDisconnected(t *testing.T) {
	f := serve(t, laketest.InMemory(t))
	f.query(f.root(""), "SET wait_timeout = 1")
	require.Eventually(t, func() bool { return len(f.server.slots) == 0 }, time.Minute, 20*time.Millisecond)
}
