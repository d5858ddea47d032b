package mysql

import (
	"io"
	"time"

	"tarn/catalog/query"
)

// uploadTimeout ends a client that has stopped sending a file, since its statement holds a table.
const uploadTimeout = time.Minute

// localFile reads the packets in which a client sends a file. An empty one ends it.
type localFile struct {
	connection *connection
	unread     []byte
	err        error
}

func (c *connection) requestFile(name string) io.Reader {
	c.uploading.Store(true)
	c.out.end(append(append(c.out.begin(), markLocalFile), name...))
	c.upload = &localFile{connection: c, err: c.out.flush()}
	return c.upload
}

func (f *localFile) Read(into []byte) (int, error) {
	for len(f.unread) == 0 {
		if f.err != nil {
			return 0, f.err
		}
		f.unread, f.err = f.connection.nextFilePacket()
	}
	count := copy(into, f.unread)
	f.unread = f.unread[count:]
	return count, nil
}

// nextFilePacket ends the connection on any failure, after which file and commands could not be told apart.
func (c *connection) nextFilePacket() ([]byte, error) {
	select {
	case next, open := <-c.commands:
		if c.out.sequence = next.sequence; next.tooLarge {
			c.refuse(query.TooLarge())
		} else if len(next.packet) > 0 {
			return next.packet, nil
		} else if open {
			return nil, io.EOF
		}
	case <-time.After(uploadTimeout):
	}
	c.hangUp()
	return nil, &query.Error{Code: 1158, State: "08S01", Message: "The client did not send the whole file"}
}

// run is Session.Query, and then skips what is left of a file, since the client reads no answer before its end.
func (c *connection) run(text string, args ...any) (*query.Result, error) {
	result, err := c.session.Query(c.ctx, text, args...)
	if c.upload != nil {
		_, _ = io.Copy(io.Discard, c.upload) // a failure has ended the connection
		c.upload = nil
	}
	return result, err
}
