package kafka

import (
	"sync"
	"sync/atomic"
)

// A smaller response is cheap to allocate, and would waste a recycled frame.
const frameBytesMin = 256 << 10

// frame is one response's bytes. It is used again once its reader and all chunks cut from it have released it.
type frame struct {
	bytes   []byte
	holders atomic.Int32
	home    *frames // nil if it is left to the garbage collector
}

// frames recycles frames.
type frames struct{ pool sync.Pool }

// take returns a frame with one holder. It is at most twice as large as needed, since the budget counts only what is used.
func (p *frames) take(size int) *frame {
	f := &frame{}
	if size < frameBytesMin || size > fetchBytesMax+frameBytesMin {
		f.bytes = make([]byte, size)
	} else if pooled, ok := p.pool.Get().(*frame); ok && size <= cap(pooled.bytes) && cap(pooled.bytes) <= 2*size {
		f, pooled.bytes = pooled, pooled.bytes[:size]
	} else {
		f.bytes, f.home = make([]byte, size, size+size/8), p
	}
	f.hold()
	return f
}

// hold and release take nil for bytes that lie in no frame.
func (f *frame) hold() {
	if f != nil {
		f.holders.Add(1)
	}
}

func (f *frame) release() {
	if f != nil && f.holders.Add(-1) == 0 && f.home != nil {
		f.home.pool.Put(f)
	}
}
