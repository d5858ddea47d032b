package blobtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"tarn/storage/blob"
)

// Fault says what becomes of one operation.
type Fault int

const (
	// None lets the operation through.
	None Fault = iota
	// FailBefore fails it without effect.
	FailBefore
	// FailAfter carries it out and loses the reply.
	FailAfter
)

// ErrInjected is wrapped by the error of every injected fault.
var ErrInjected = errors.New("injected fault")

// Faulty wraps a store and asks hook about each operation: "get", "open", "put",
// "create", "list" (whose key is the prefix) or "delete" (once for each key, last
// key first, since a store promises no order). Calls to hook may be concurrent.
func Faulty(s blob.Store, hook func(op, key string) Fault) blob.Store {
	return &faulty{Store: s, hook: hook}
}

type faulty struct {
	blob.Store
	hook func(op, key string) Fault
}

func (f *faulty) run(op, key string, do func() error) error {
	switch f.hook(op, key) {
	case None:
		return do()
	case FailAfter:
		_ = do() // the reply is lost, whatever it was
	}
	return fmt.Errorf("%s %s: %w", op, key, ErrInjected)
}

// read injects a fault into an operation without effect, for which both faults are alike.
func (f *faulty) read(op, key string) error { return f.run(op, key, func() error { return nil }) }

func (f *faulty) Get(ctx context.Context, key string) ([]byte, error) {
	if err := f.read("get", key); err != nil {
		return nil, err
	}
	return f.Store.Get(ctx, key)
}

func (f *faulty) Open(ctx context.Context, key string) (blob.Reader, error) {
	if err := f.read("open", key); err != nil {
		return nil, err
	}
	return f.Store.Open(ctx, key)
}

func (f *faulty) List(ctx context.Context, prefix, after string) ([]blob.Object, error) {
	if err := f.read("list", prefix); err != nil {
		return nil, err
	}
	return f.Store.List(ctx, prefix, after)
}

func (f *faulty) Put(ctx context.Context, key string, body io.ReadSeeker) error {
	return f.run("put", key, func() error { return f.Store.Put(ctx, key, body) })
}

func (f *faulty) Create(ctx context.Context, key string, body io.ReadSeeker) error {
	return f.run("create", key, func() error { return f.Store.Create(ctx, key, body) })
}

func (f *faulty) Delete(ctx context.Context, keys ...string) error {
	for _, key := range slices.Backward(keys) {
		if err := f.run("delete", key, func() error { return f.Store.Delete(ctx, key) }); err != nil {
			return err
		}
	}
	return nil
}
