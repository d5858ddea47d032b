package mysql

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"tarn/catalog/query"
	"tarn/catalog/query/lexer"
)

// Commands.
const (
	comQuit             = 0x01
	comInitDB           = 0x02
	comQuery            = 0x03
	comFieldList        = 0x04
	comStatistics       = 0x09
	comPing             = 0x0E
	comStmtPrepare      = 0x16
	comStmtExecute      = 0x17
	comStmtSendLongData = 0x18
	comStmtClose        = 0x19
	comStmtReset        = 0x1A
	comSetOption        = 0x1B
	comStmtFetch        = 0x1C
	comResetConnection  = 0x1F
)

// Status flags, and the first bytes of packets.
const (
	statusInTransaction = 0x0001
	statusAutocommit    = 0x0002
	statusMoreResults   = 0x0008
	statusCursorExists  = 0x0040
	statusLastRowSent   = 0x0080

	markOK        = 0x00
	markNull      = 0xFB
	markLocalFile = 0xFB
	markEOF       = 0xFE
	markError     = 0xFF
)

type connection struct {
	// program is what the client calls itself.
	program string
	server  *Server
	// ctx ends when the client goes away or the server closes.
	ctx          context.Context
	hangUp       context.CancelFunc
	socket       net.Conn
	out          packetWriter
	capabilities uint32
	session      *query.Session
	statements   preparedStatements
	commands     chan command
	// uploading says that the client's packets are the pieces of upload, and not commands.
	uploading atomic.Bool
	upload    *localFile
}

type command struct {
	packet   []byte
	sequence uint8
	tooLarge bool
}

func (s *Server) serveSocket(socket net.Conn) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	c := &connection{server: s, ctx: ctx, hangUp: cancel, commands: make(chan command), socket: socket, out: packetWriter{socket: socket}}
	defer func() {
		if cause := recover(); cause != nil {
			s.logger.Error("a MySQL connection panicked", "panic", cause, "stack", string(debug.Stack()))
		}
		c.statements.closeCursors()
		if c.session != nil {
			c.session.Close()
		}
	}()

	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	default:
		c.refuse(&query.Error{Code: 1040, State: "08004", Message: "Too many connections"})
		return
	}
	if err := c.login(); err != nil {
		c.refuse(err)
		return
	}
	defer context.AfterFunc(c.session.Context(), cancel)() // KILL CONNECTION

	client := query.Client{FoundRows: c.has(capFoundRows)}
	if c.has(capLocalFiles) {
		client.LocalFile = c.requestFile
	}
	client.Dumps = c.program == "mysqldump" || c.program == "mariadb-dump"
	c.session.SetClient(client)

	s.connections.Go(func() {
		defer close(c.commands)
		defer cancel()
		c.readCommands()
	})
	idle := time.AfterFunc(c.session.IdleTimeout(), cancel)
	defer idle.Stop()
	for next := range c.commands {
		idle.Stop()
		if ctx.Err() != nil {
			return // what is pending may be a piece of a file
		}
		c.out.sequence = next.sequence
		if err := c.dispatch(next); err != nil {
			c.writeError(err)
		}
		if c.out.flush() != nil {
			return
		}
		idle.Reset(c.session.IdleTimeout())
	}
}

// refuse tells a client why it is turned away, unless the connection itself failed.
func (c *connection) refuse(err error) {
	var refusal *query.Error
	if errors.As(err, &refusal) {
		c.writeError(refusal)
		_ = c.out.flush() // the connection ends either way
	}
}

// readCommands keeps a read pending while a statement runs, which is how a client's going away is seen.
func (c *connection) readCommands() {
	in := bufio.NewReader(c.socket)
	for {
		packet, sequence, err := readPacket(in, query.StatementBytesMax+1)
		tooLarge := errors.Is(err, errPacketTooLarge)
		switch {
		case tooLarge:
		case err != nil:
			return
		case c.uploading.Load():
			c.uploading.Store(len(packet) > 0)
		case len(packet) == 0 || packet[0] == comQuit:
			return
		}
		select {
		case c.commands <- command{packet, sequence, tooLarge}:
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *connection) has(capability uint32) bool { return c.capabilities&capability != 0 }

// dispatch answers a command. An error that it returns becomes the last packet of the answer.
func (c *connection) dispatch(next command) error {
	if next.tooLarge {
		return query.TooLarge()
	}
	in := &fields{data: next.packet[1:]}
	switch code := next.packet[0]; code {
	case comQuery:
		return c.query(string(in.data))
	case comFieldList:
		return c.listFields(in.terminated())
	case comStmtPrepare:
		return c.prepare(string(in.data))
	case comStmtExecute:
		return c.execute(in)
	case comStmtFetch:
		return c.fetch(in)
	case comStmtSendLongData:
		c.statements.addLongData(in)
		return nil
	case comStmtClose:
		c.statements.close(uint32(in.uint(4)))
		return nil
	case comStatistics:
		c.out.packet(fmt.Appendf(nil, "Threads: %d", len(c.server.slots))...)
		return nil
	case comSetOption:
		if c.capabilities &^= capMultiStatements; in.uint(2) == 0 {
			c.capabilities |= capMultiStatements
		}
		c.writeEnd(0)
		return nil
	case comInitDB:
		return c.acknowledge(c.session.Use(c.ctx, string(in.data)))
	case comStmtReset:
		return c.acknowledge(c.statements.reset(uint32(in.uint(4))))
	case comResetConnection:
		c.session.Reset()
		c.statements.closeCursors()
		c.statements = preparedStatements{lastID: c.statements.lastID}
		return c.acknowledge(nil)
	case comPing:
		return c.acknowledge(nil)
	default:
		return &query.Error{Code: 1047, State: "08S01", Message: fmt.Sprintf("Command %#x is not supported", code)}
	}
}

func (c *connection) acknowledge(err error) error {
	if err == nil {
		c.writeOK(0, 0)
	}
	return err
}

// query runs statements in turn until one fails.
func (c *connection) query(text string) error {
	for {
		statement, rest := text, ""
		if c.has(capMultiStatements) {
			statement, rest, _ = lexer.Cut(text)
		}
		var status uint16
		if !lexer.IsBlank(rest) {
			status = statusMoreResults
		}
		result, err := c.run(statement)
		if err != nil {
			return err
		}
		if err := c.writeResult(result, textRows(), status); err != nil || status == 0 {
			return err
		}
		text = rest
	}
}

// listFields serves the name completion of interactive clients.
func (c *connection) listFields(table string) error {
	description, err := c.session.Describe(c.ctx, "SELECT * FROM `"+strings.ReplaceAll(table, "`", "``")+"`")
	if err != nil {
		return err
	}
	for _, column := range description.Columns {
		c.out.end(append(describe(column).appendDefinition(c.out.begin()), markNull)) // no default value
	}
	c.writeEnd(0)
	return nil
}

func (c *connection) status(flags uint16) uint16 {
	if c.session.Autocommit() {
		flags |= statusAutocommit
	}
	if c.session.InTransaction() {
		flags |= statusInTransaction
	}
	return flags
}

func (c *connection) writeOK(affected uint64, status uint16) {
	c.writeSummary(markOK, affected, status, "")
}

func (c *connection) writeSummary(mark byte, affected uint64, status uint16, info string) {
	packet := append(appendLength(append(c.out.begin(), mark), affected), 0) // no insert id
	packet = binary.LittleEndian.AppendUint16(packet, c.status(status))
	packet = binary.LittleEndian.AppendUint16(packet, c.session.Warnings())
	if info != "" {
		packet = appendSized(packet, info)
	}
	c.out.end(packet)
}

// writeEnd closes a list of rows or columns.
func (c *connection) writeEnd(status uint16) {
	if c.has(capDeprecateEOF) {
		c.writeSummary(markEOF, 0, status, "")
		return
	}
	packet := binary.LittleEndian.AppendUint16(append(c.out.begin(), markEOF), c.session.Warnings())
	c.out.end(binary.LittleEndian.AppendUint16(packet, c.status(status)))
}

func (c *connection) writeError(err error) {
	failure := query.AsError(err)
	packet := binary.LittleEndian.AppendUint16(append(c.out.begin(), markError), failure.Code)
	c.out.end(append(append(append(packet, '#'), failure.State...), failure.Message...))
}
