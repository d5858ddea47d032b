package mysql

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"tarn/catalog/query"
)

const (
	loginTimeout        = 10 * time.Second
	loginPacketBytesMax = 128 << 10 // connection attributes alone may take 64 KiB
	saltBytes           = 20

	nativePlugin = "mysql_native_password"
	sha2Plugin   = "caching_sha2_password"
)

// Capability flags.
const (
	capLongPassword    = 1 << 0
	capFoundRows       = 1 << 1
	capLongFlag        = 1 << 2
	capConnectWithDB   = 1 << 3
	capProtocol41      = 1 << 9
	capTLS             = 1 << 11
	capTransactions    = 1 << 13
	capSecureAuth      = 1 << 15
	capMultiStatements = 1 << 16
	capMultiResults    = 1 << 17
	capPreparedMulti   = 1 << 18
	capPluginAuth      = 1 << 19
	capConnectAttrs    = 1 << 20
	capSizedAuthData   = 1 << 21
	capDeprecateEOF    = 1 << 24

	capsOffered = capLongPassword | capFoundRows | capLongFlag | capConnectWithDB | capProtocol41 | capTLS |
		capTransactions | capSecureAuth | capMultiStatements | capMultiResults | capPreparedMulti |
		capPluginAuth | capConnectAttrs | capSizedAuthData | capDeprecateEOF
)

// loginRequest is the client's answer to the greeting.
type loginRequest struct {
	user, database, plugin string
	proof                  []byte
}

// login runs the handshake and opens the session.
func (c *connection) login() error {
	if err := c.socket.SetReadDeadline(time.Now().Add(loginTimeout)); err != nil {
		return err
	}
	id, salt := c.server.engine.NewConnectionID(), []byte(rand.Text()[:saltBytes])
	c.greet(id, salt)
	request, err := c.readLoginRequest()
	if err != nil {
		return err
	}
	peer := c.socket.RemoteAddr().(*net.TCPAddr)
	if !c.encrypted() && !peer.IP.IsLoopback() {
		return &query.Error{Code: 3159, State: "HY000", Message: "Connections from other hosts must use TLS"}
	}
	identity := query.Identity{User: request.user, Host: peer.IP.String(), Connection: id}
	proven, err := c.authenticate(identity, request, salt)
	if err != nil {
		return err
	}
	if !proven {
		// The name is left out of the log because a password is sometimes typed in its place.
		c.server.logger.Warn("MySQL login refused", "host", identity.Host)
		return &query.Error{Code: 1045, State: "28000", Message: fmt.Sprintf("Access denied for user '%s'@'%s'", identity.User, identity.Host)}
	}
	c.session = c.server.engine.NewSession(identity)
	if request.database != "" {
		if err := c.session.Use(c.ctx, request.database); err != nil {
			return err
		}
	}
	c.writeOK(0, 0)
	return errors.Join(c.out.flush(), c.socket.SetReadDeadline(time.Time{}))
}

func (c *connection) greet(id uint32, salt []byte) {
	const protocolVersion = 10
	packet := append(append(append(c.out.begin(), protocolVersion), query.Version...), 0)
	packet = binary.LittleEndian.AppendUint32(packet, id)
	packet = append(append(packet, salt[:8]...), 0)
	packet = binary.LittleEndian.AppendUint16(packet, capsOffered&0xFFFF)
	packet = append(packet, collationText)
	packet = binary.LittleEndian.AppendUint16(packet, statusAutocommit)
	packet = binary.LittleEndian.AppendUint16(packet, capsOffered>>16)
	packet = append(append(packet, saltBytes+1), make([]byte, 10)...)
	packet = append(append(packet, salt[8:]...), 0)
	c.out.end(append(append(packet, sha2Plugin...), 0))
}

// exchange sends what is written and reads the client's next packet. It reads without a
// buffer, which would swallow the start of a TLS handshake.
func (c *connection) exchange() ([]byte, error) {
	if err := c.out.flush(); err != nil {
		return nil, err
	}
	packet, sequence, err := readPacket(c.socket, loginPacketBytesMax)
	c.out.sequence = sequence
	return packet, err
}

func (c *connection) encrypted() bool {
	_, ok := c.socket.(*tls.Conn)
	return ok
}

func (c *connection) readLoginRequest() (loginRequest, error) {
	packet, err := c.exchange()
	if err != nil {
		return loginRequest{}, err
	}
	in := fields{data: packet}
	c.capabilities = uint32(in.uint(4)) & capsOffered
	if c.has(capTLS) && !c.encrypted() {
		c.socket = tls.Server(c.socket, c.server.tls)
		c.out.socket = c.socket
		return c.readLoginRequest()
	}
	in.bytes(28) // packet limit, character set and filler: text is always UTF-8
	request := loginRequest{user: in.terminated(), plugin: nativePlugin}
	if c.has(capSizedAuthData) {
		request.proof = in.sized()
	} else {
		request.proof = in.bytes(in.uint(1))
	}
	if c.has(capConnectWithDB) {
		request.database = in.terminated()
	}
	if c.has(capPluginAuth) {
		request.plugin = in.terminated()
	}
	if in.short || !c.has(capProtocol41) || !c.has(capSecureAuth) {
		return loginRequest{}, &query.Error{Code: 1043, State: "08S01", Message: "Bad handshake"}
	}
	return request, nil
}

// authenticate serves both plugins from the one stored hash. caching_sha2_password sends the
// password itself, so it is used only inside TLS.
func (c *connection) authenticate(identity query.Identity, request loginRequest, salt []byte) (bool, error) {
	const moreData, sendPassword, switchPlugin = 0x01, 0x04, 0xFE
	engine := c.server.engine
	switch {
	case request.plugin == nativePlugin:
		return engine.CheckScramble(identity, salt, request.proof), nil
	case request.plugin == sha2Plugin && len(request.proof) <= 1:
		return false, nil // an empty password, which no account has
	case request.plugin == sha2Plugin && c.encrypted():
		c.out.packet(moreData, sendPassword)
		password, err := c.exchange()
		return err == nil && engine.CheckPassword(identity, string(bytes.TrimSuffix(password, []byte{0}))), err
	}
	packet := append(append(append(c.out.begin(), switchPlugin), nativePlugin...), 0)
	c.out.end(append(append(packet, salt...), 0))
	proof, err := c.exchange()
	return err == nil && engine.CheckScramble(identity, salt, proof), err
}
