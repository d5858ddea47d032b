package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

const (
	// A broker sends at least one whole batch, however little was asked for.
	responseBytesMax = fetchBytesMax + batchBytesMax
	// Brokers and load balancers close connections that have been idle for long.
	linkIdleMax = 30 * time.Second
)

// link is a fetcher's own connection to its broker, dialled and logged in as the client's are. It exists
// because franz-go allocates each response anew, and touching fresh memory costs more than decoding it.
type link struct {
	conn      net.Conn
	address   string
	frames    *frames
	formatter *kmsg.RequestFormatter
	versions  map[int16]int16 // the highest that the broker takes, by kind of request
	expires   time.Time       // zero if the login lasts
	used      time.Time
	sent      int32
}

func dial(ctx context.Context, client *kgo.Client, address string, frames *frames) (*link, error) {
	conn, err := client.OptValue(kgo.Dialer).(func(context.Context, string, string) (net.Conn, error))(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn, address: address, frames: frames, formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID("tarn"))}
	err = l.learnVersions(ctx)
	if mechanisms := client.OptValue(kgo.SASL).([]sasl.Mechanism); err == nil && len(mechanisms) > 0 {
		err = l.logIn(ctx, mechanisms[0])
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *link) close() { _ = l.conn.Close() }

// serves reports whether the link can carry another request to an address.
func (l *link) serves(address string) bool {
	return l.address == address && time.Since(l.used) < linkIdleMax && (l.expires.IsZero() || time.Now().Before(l.expires))
}

func (l *link) learnVersions(ctx context.Context) error {
	response, _, err := exchange[*kmsg.ApiVersionsResponse](ctx, l, kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		return err
	}
	l.versions = map[int16]int16{}
	for _, key := range response.ApiKeys {
		l.versions[key.ApiKey] = key.MaxVersion
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

func (l *link) logIn(ctx context.Context, mechanism sasl.Mechanism) error {
	began := time.Now()
	greeting, _, err := exchange[*kmsg.SASLHandshakeResponse](ctx, l, &kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()})
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(greeting.ErrorCode); err != nil {
		return err
	}
	session, message, err := mechanism.Authenticate(ctx, l.address)
	for done := false; !done && err == nil; {
		var answer *kmsg.SASLAuthenticateResponse
		if answer, _, err = exchange[*kmsg.SASLAuthenticateResponse](ctx, l, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}); err != nil {
			return err
		}
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return err
		}
		if lifetime := time.Duration(answer.SessionLifetimeMillis) * time.Millisecond; lifetime > 0 {
			l.expires = began.Add(lifetime * 3 / 4)
		}
		done, message, err = session.Challenge(answer.SASLAuthBytes)
	}
	return err
}

// exchange sends a request and reads its response, whose byte slices lie in the frame.
// After an error the link is of no more use.
func exchange[R kmsg.Response](ctx context.Context, l *link, request kmsg.Request) (response R, _ *frame, err error) {
	if err := l.conn.SetDeadline(time.Now().Add(longPoll + requestTimeout)); err != nil {
		return response, nil, err
	}
	defer context.AfterFunc(ctx, l.close)()
	request.SetVersion(min(request.MaxVersion(), l.versions[request.Key()]))
	l.sent, l.used = l.sent+1, time.Now()
	if _, err := l.conn.Write(l.formatter.AppendRequest(nil, request, l.sent)); err != nil {
		return response, nil, err
	}
	received, err := l.readFrame()
	if err != nil {
		return response, nil, err
	}
	header := kbin.Reader{Src: received.bytes}
	if header.Int32() != l.sent {
		return response, nil, errors.New("the broker answered another request than the one sent")
	}
	if request.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	response = request.ResponseKind().(R)
	return response, received, response.ReadFrom(header.Src)
}

func (l *link) readFrame() (*frame, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(l.conn, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > responseBytesMax {
		return nil, fmt.Errorf("the broker sent a response of %d bytes, and the limit is %d", size, responseBytesMax)
	}
	received := l.frames.take(int(size))
	_, err := io.ReadFull(l.conn, received.bytes)
	return received, err
}
