// Package blobtest has what tests of storage need: the contract that every
// store meets, a store in memory, and a wrapper that injects faults.
package blobtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"tarn/storage/blob"
)

type memory struct {
	id      string
	now     func() time.Time
	mu      sync.Mutex
	objects map[string]stored
}

type stored struct {
	data     []byte
	modified time.Time
}

// NewMemory returns an empty store that dates its objects by now.
func NewMemory(now func() time.Time) blob.Store {
	return &memory{id: rand.Text(), now: now, objects: map[string]stored{}}
}

func (m *memory) URL(key string) string { return "memory://" + m.id + "/" + key }

func (m *memory) read(ctx context.Context, key string) ([]byte, error) {
	if err := errors.Join(ctx.Err(), blob.CheckKey(key)); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	object, ok := m.objects[key]
	if !ok {
		return nil, fmt.Errorf("read %s: %w", key, blob.ErrNotFound)
	}
	return object.data, nil
}

func (m *memory) Get(ctx context.Context, key string) ([]byte, error) {
	data, err := m.read(ctx, key)
	return bytes.Clone(data), err
}

type reader struct{ *bytes.Reader }

func (reader) Close() error { return nil }

func (m *memory) Open(ctx context.Context, key string) (blob.Reader, error) {
	data, err := m.read(ctx, key)
	if err != nil {
		return nil, err
	}
	return reader{bytes.NewReader(data)}, nil
}

func (m *memory) Put(ctx context.Context, key string, body io.ReadSeeker) error {
	return m.write(ctx, key, body, true)
}

func (m *memory) Create(ctx context.Context, key string, body io.ReadSeeker) error {
	return m.write(ctx, key, body, false)
}

func (m *memory) write(ctx context.Context, key string, body io.Reader, replace bool) error {
	data, err := io.ReadAll(body)
	if err := errors.Join(err, ctx.Err(), blob.CheckKey(key)); err != nil {
		return err
	}
	modified := m.now()
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.objects[key]; taken && !replace {
		return fmt.Errorf("create %s: %w", key, blob.ErrExists)
	}
	m.objects[key] = stored{data, modified}
	return nil
}

func (m *memory) List(ctx context.Context, prefix, after string) ([]blob.Object, error) {
	if err := errors.Join(ctx.Err(), blob.CheckPrefix(prefix)); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var objects []blob.Object
	for key, object := range m.objects {
		if strings.HasPrefix(key, prefix) && key > after {
			objects = append(objects, blob.Object{Key: key, Size: int64(len(object.data)), Modified: object.modified})
		}
	}
	slices.SortFunc(objects, func(a, b blob.Object) int { return strings.Compare(a.Key, b.Key) })
	return objects, nil
}

func (m *memory) Delete(ctx context.Context, keys ...string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range keys {
		if err := errors.Join(ctx.Err(), blob.CheckKey(key)); err != nil {
			return err
		}
		delete(m.objects, key)
	}
	return nil
}
