package catalog_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarn/catalog"
	"tarn/storage/batch"
	"tarn/storage/blob"
	"tarn/storage/blob/blobtest"
	"tarn/storage/memory"
	"tarn/storage/table"
)

const takeoverMax = 30 * time.Second

// node is one server's catalog, behind a link to the lake that tests freeze and cut. It lives in a synctest bubble.
type node struct {
	*catalog.Catalog
	t      *testing.T
	server catalog.Server

	mu sync.Mutex
	// freezesAt picks the request at which the server freezes. That one has passed every check, and is on its way.
	freezesAt func(op, key string) bool
	thawed    chan struct{}
	dead      bool
	requests  []string
	// ousted, if set, reports whether the server is writing under a lease that has been taken over.
	ousted func() bool
}

// startNode joins a lake with a clock that is off by skew. A server with no address is read-only.
func startNode(t *testing.T, lake blob.Store, server catalog.Server, skew time.Duration) *node {
	n := &node{t: t, server: server}
	files, err := blob.NewFiles(blobtest.Faulty(link{lake, n}, n.pass), t.TempDir(), 1<<20)
	require.NoError(t, err)
	n.Catalog, err = catalog.Open(t.Context(), catalog.Config{
		Files: files, Budget: memory.NewBudget(1 << 26), StateDir: t.TempDir(), ReadOnly: server.Address == "",
		Now: func() time.Time { return time.Now().Add(skew) }, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	n.Unlock("key")
	require.NoError(t, n.Join(t.Context(), server, 0))
	n.Attend()
	t.Cleanup(n.stop)
	return n
}

// link delivers the requests that have left a server, which are past cancelling.
type link struct {
	blob.Store
	node *node
}

func (l link) Create(ctx context.Context, key string, body io.ReadSeeker) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	var ousted func() bool
	l.node.set(func() { ousted = l.node.ousted })
	late := ousted != nil && isCommit("create", key) && !bytes.Contains(data, []byte("TAKE OVER")) && ousted() && !l.wasTrimmed(key)
	if err = l.Store.Create(context.WithoutCancel(ctx), key, bytes.NewReader(data)); err == nil && late {
		l.node.t.Errorf("%s committed %s after it was taken over", l.node.server.Address, key)
	}
	return err
}

// wasTrimmed reports whether a later checkpoint has taken a log entry's place. Its key is free again, but what lands there is no commit.
func (l link) wasTrimmed(key string) bool {
	folder, name := path.Split(key)
	var hint struct{ Version int64 }
	data, err := l.Get(context.Background(), folder+"_last_checkpoint")
	if err != nil || json.Unmarshal(data, &hint) != nil {
		return false
	}
	version, err := strconv.ParseInt(strings.TrimSuffix(name, ".json"), 10, 64)
	return err == nil && hint.Version > version
}

func (l link) Put(ctx context.Context, key string, body io.ReadSeeker) error {
	return l.Store.Put(context.WithoutCancel(ctx), key, body)
}

func (n *node) pass(op, key string) blobtest.Fault {
	n.mu.Lock()
	n.requests = append(n.requests, op+" "+key)
	if n.freezesAt != nil && n.freezesAt(op, key) {
		n.freezesAt, n.thawed = nil, make(chan struct{})
	}
	thawed, dead := n.thawed, n.dead
	n.mu.Unlock()
	if n.server.Address == "" && op != "get" && op != "open" && op != "list" {
		n.t.Errorf("a read-only server asked to %s %s", op, key)
		dead = true
	}
	if thawed != nil {
		<-thawed
	}
	if dead {
		return blobtest.FailBefore
	}
	return blobtest.None
}

func (n *node) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

func (n *node) thaw() {
	n.set(func() {
		if n.freezesAt = nil; n.thawed != nil {
			close(n.thawed)
			n.thawed = nil
		}
	})
}

func (n *node) frozen() (frozen bool) {
	n.set(func() { frozen = n.thawed != nil })
	return frozen
}

func (n *node) stop() {
	n.thaw()
	n.Close(context.Background())
}

func (n *node) kill() {
	n.set(func() { n.dead = true })
	n.stop()
}

// requestsIn returns the requests that the server makes while some time passes.
func (n *node) requestsIn(d time.Duration) (requests []string) {
	n.set(func() { n.requests = nil })
	time.Sleep(d)
	n.set(func() { requests = n.requests })
	return requests
}

func (n *node) rows(def catalog.Table) int64 {
	snapshots, release, err := n.Pin(n.t.Context(), def)
	require.NoError(n.t, err)
	defer release()
	return snapshots[0].Rows()
}

func (n *node) putPipeline(name, group string) catalog.Pipeline {
	ctx := n.t.Context()
	if len(n.Connections()) == 0 {
		require.NoError(n.t, n.PutConnection(ctx, catalog.Connection{Name: "source", Type: "postgres"}))
	}
	require.NoError(n.t, n.PutPipeline(ctx, catalog.Pipeline{Name: name, Connection: "source", Into: "db", Options: map[string]string{"group": group}}))
	p, err := n.Pipeline(name)
	require.NoError(n.t, err)
	return p
}

// await fails unless a condition comes to hold within some time of the bubble's.
func await(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "not within %s: %s", limit, what)
	}
}

func inBubble(t *testing.T, test func(t *testing.T, lake blob.Store)) {
	synctest.Test(t, func(t *testing.T) { test(t, blobtest.NewMemory(time.Now)) })
}

func write(ctx context.Context, c *catalog.Catalog, def catalog.Table, id int64) error {
	opened, err := c.Open(ctx, def)
	if err != nil {
		return err
	}
	hold, err := opened.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Release()
	rows := batch.New(opened.Schema())
	rows.Columns[0].AppendWord(id)
	if err := hold.Apply(ctx, table.Change{Rows: rows}); err != nil {
		return err
	}
	return hold.Commit(ctx, "WRITE")
}

func isCommit(op, key string) bool {
	return op == "create" && strings.Contains(key, "/_delta_log/") && strings.HasSuffix(key, ".json")
}

func TestAFrozenOwnerNeitherCommitsNorDeletes(t *testing.T) {
	inBubble(t, func(t *testing.T, lake blob.Store) {
		ctx := t.Context()
		a := startNode(t, lake, catalog.Server{Address: "a:1"}, 5*time.Hour)
		b := startNode(t, lake, catalog.Server{Address: "b:1"}, -5*time.Hour)
		def := createTable(t, a.Catalog, "db", "t", nil)
		commitRows(t, a.Catalog, def, 1)
		stale, err := a.Open(ctx, def)
		require.NoError(t, err)
		time.Sleep(time.Minute)
		require.ErrorContains(t, write(ctx, b.Catalog, def, 2), "belongs to the server at a:1", "clocks that disagree expel nobody")

		a.set(func() { a.freezesAt = isCommit })
		outcome := make(chan error)
		go func() { outcome <- write(ctx, a.Catalog, def, 3) }()
		await(t, takeoverMax, "the standby takes over", func() bool { return b.MayWrite(def) == nil })
		a.thaw()
		require.Error(t, a.Store().Delete(ctx, def.Root+"/_delta_log/00000000000000000001.json"))
		require.Error(t, <-outcome, "its commit was on its way, and the new owner has written nothing")
		_, err = stale.Vacuum(ctx, time.Nanosecond)
		require.ErrorContains(t, err, "belongs to the server at b:1")
		require.Error(t, a.ConfirmTable(ctx, def))
		require.Error(t, a.ConfirmGroup(ctx, catalog.StewardGroup))

		require.NoError(t, write(ctx, b.Catalog, def, 4))
		await(t, time.Second, "the old owner follows", func() bool { return a.rows(def) == 2 })
		b.stop()
		await(t, time.Second, "it takes over at once from a server that stops", func() bool { return a.MayWrite(def) == nil })
		require.NoError(t, write(ctx, a.Catalog, def, 5))
		require.EqualValues(t, 3, a.rows(def))
	})
}

func TestARestartDoesNotWaitForItsOwnLease(t *testing.T) {
	inBubble(t, func(t *testing.T, lake blob.Store) {
		server := catalog.Server{Address: "a:1", Home: "folder"}
		first := startNode(t, lake, server, 0)
		def := createTable(t, first.Catalog, "db", "t", nil)
		first.kill()
		killed := time.Now()
		require.NoError(t, write(t.Context(), startNode(t, lake, server, 0).Catalog, def, 1))
		require.Equal(t, killed, time.Now())
	})
}

func TestGroupsAndHandovers(t *testing.T) {
	inBubble(t, func(t *testing.T, lake blob.Store) {
		ctx := t.Context()
		a := startNode(t, lake, catalog.Server{Address: "a:1", Groups: []string{"default", "one"}}, 0)
		b := startNode(t, lake, catalog.Server{Address: "b:1", Groups: []string{"two"}}, 0)
		p := b.putPipeline("p", "ONE")
		def := createTable(t, b.Catalog, "db", "t", nil)
		require.NoError(t, b.Claim(ctx, def.ID, "p", "t"))
		require.NoError(t, a.Refresh(ctx))
		require.NoError(t, write(ctx, a.Catalog, def, 1))

		// The next owner waits until the last has stopped, and that one may commit until then.
		stopped := make(chan struct{})
		a.Watch(catalog.Watcher{Reassigned: func(context.Context) { <-stopped }})
		b.putPipeline("p", "two")
		time.Sleep(time.Minute)
		require.ErrorContains(t, a.MayRunPipeline(p), "moving")
		require.ErrorContains(t, b.MayRunPipeline(p), "moving")
		require.Error(t, write(ctx, b.Catalog, def, 2))
		require.NoError(t, write(ctx, a.Catalog, def, 3))
		close(stopped)
		await(t, time.Second, "the pipeline moves", func() bool { return b.MayRunPipeline(p) == nil })
		require.NoError(t, write(ctx, b.Catalog, def, 4))
		require.ErrorContains(t, write(ctx, a.Catalog, def, 5), "belongs to the server at b:1")
		await(t, time.Second, "the last owner follows", func() bool { return a.rows(def) == 3 })

		a.putPipeline("p", "three")
		time.Sleep(time.Second)
		require.ErrorContains(t, write(ctx, b.Catalog, def, 6), "has no owner: start a server with --groups three")
		require.EqualValues(t, 3, b.rows(def))
	})
}

func TestAnInstantOutlastsAnotherServersCommitsAndVacuum(t *testing.T) {
	inBubble(t, func(t *testing.T, lake blob.Store) {
		ctx := t.Context()
		a := startNode(t, lake, catalog.Server{Address: "a:1"}, 0)
		defs := []catalog.Table{createTable(t, a.Catalog, "db", "open", nil), createTable(t, a.Catalog, "db", "closed", nil)}
		for _, def := range defs {
			commitRows(t, a.Catalog, def, 1)
		}
		time.Sleep(time.Hour)
		b := startNode(t, lake, catalog.Server{Address: "b:1"}, 0)
		require.EqualValues(t, 1, b.rows(defs[0]))
		instant := b.Instant()
		vacuum := func(def catalog.Table) int {
			opened, err := a.Open(ctx, def)
			require.NoError(t, err)
			done, err := opened.Vacuum(ctx, time.Nanosecond)
			require.NoError(t, err)
			return done.Files
		}
		for _, def := range defs {
			commitRows(t, a.Catalog, def, 1, 2)
			time.Sleep(5 * time.Second)
			require.Zero(t, vacuum(def))
			snapshot, err := instant.Snapshot(ctx, def)
			require.NoError(t, err)
			require.EqualValues(t, 1, snapshot.Rows())
			require.EqualValues(t, 2, b.rows(def))
		}
		instant.Release()
		time.Sleep(5 * time.Second)
		for _, def := range defs {
			require.Equal(t, 1, vacuum(def))
		}
	})
}

func TestAReaderThatMissedTheNewsCatchesUpBeforeItAnswers(t *testing.T) {
	inBubble(t, func(t *testing.T, lake blob.Store) {
		owner := startNode(t, lake, catalog.Server{Address: "a:1"}, 0)
		def := createTable(t, owner.Catalog, "db", "t", nil)
		reader := startNode(t, lake, catalog.Server{}, 0)
		require.Zero(t, reader.rows(def))
		reader.set(func() { reader.freezesAt = func(string, string) bool { return true } })
		time.Sleep(time.Second)
		commitRows(t, owner.Catalog, def, 1)
		time.Sleep(10 * time.Minute)
		reader.thaw()
		require.EqualValues(t, 1, reader.rows(def))
	})
}

func TestACommitThatIsFoundLateReachesWatchersAndOtherServers(t *testing.T) {
	inBubble(t, func(t *testing.T, lake blob.Store) {
		var losing atomic.Bool
		owner := startNode(t, blobtest.Faulty(lake, func(op, key string) blobtest.Fault {
			if losing.Load() && strings.HasSuffix(key, "/_delta_log/00000000000000000001.json") {
				return blobtest.FailAfter
			}
			return blobtest.None
		}), catalog.Server{Address: "a:1"}, 0)
		def := createTable(t, owner.Catalog, "db", "t", nil)
		reader := startNode(t, lake, catalog.Server{}, 0)
		require.Zero(t, reader.rows(def))
		var committed, followed atomic.Int64
		owner.Watch(catalog.Watcher{Committed: func(catalog.Table, *table.Table) { committed.Add(1) }})
		reader.Watch(catalog.Watcher{Followed: func(catalog.Table) { followed.Add(1) }})

		losing.Store(true)
		require.Error(t, write(t.Context(), owner.Catalog, def, 1))
		losing.Store(false)
		time.Sleep(10 * time.Minute)
		opened, err := owner.Open(t.Context(), def)
		require.NoError(t, err)
		_, err = opened.Writer(t.Context())
		require.NoError(t, err)
		time.Sleep(5 * time.Second)

		require.EqualValues(t, 1, committed.Load())
		require.EqualValues(t, 1, followed.Load())
		require.EqualValues(t, 1, reader.rows(def))
	})
}

func TestADropThatLandedDespiteAnErrorIsFollowedUp(t *testing.T) {
	inBubble(t, func(t *testing.T, lake blob.Store) {
		var losing atomic.Bool
		owner := startNode(t, blobtest.Faulty(lake, func(op, key string) blobtest.Fault {
			if losing.Load() && op != "list" && strings.HasPrefix(key, "_tarn/catalog/") {
				return blobtest.FailAfter
			}
			return blobtest.None
		}), catalog.Server{Address: "a:1"}, 0)
		def := createTable(t, owner.Catalog, "db", "t", nil)
		rounds, err := owner.Rounds(t.Context(), owner.putPipeline("p", "").ID)
		require.NoError(t, err)
		require.NoError(t, rounds.Record(t.Context(), 1, []byte("1")))
		var dropped atomic.Int64
		owner.Watch(catalog.Watcher{Dropped: func(_ context.Context, defs []catalog.Table) { dropped.Add(int64(len(defs))) }})
		unanswered := func(drop func() error) {
			time.Sleep(time.Minute)
			losing.Store(true)
			require.ErrorIs(t, drop(), catalog.ErrUnsettled)
			losing.Store(false)
			time.Sleep(time.Minute)
		}

		unanswered(func() error { return owner.DropTable(t.Context(), def.Database, def.Name) })
		require.EqualValues(t, 1, dropped.Load())
		unanswered(func() error { return owner.DropPipeline(t.Context(), "p") })
		records, err := lake.List(t.Context(), "_tarn/rounds/", "")
		require.NoError(t, err)
		require.Empty(t, records)
	})
}

func TestStillTablesCostNoServerARequest(t *testing.T) {
	inBubble(t, func(t *testing.T, lake blob.Store) {
		owner := startNode(t, lake, catalog.Server{Address: "a:1"}, 0)
		nodes := []*node{owner, startNode(t, lake, catalog.Server{Address: "b:1"}, 0), startNode(t, lake, catalog.Server{}, 0)}
		for i := range 5 {
			def := createTable(t, owner.Catalog, "db", fmt.Sprint("t", i), nil)
			commitRows(t, owner.Catalog, def, 1)
			time.Sleep(time.Second)
			for _, n := range nodes {
				require.EqualValues(t, 1, n.rows(def))
			}
		}
		for _, n := range nodes {
			requests := n.requestsIn(5 * time.Minute)
			require.Less(t, len(requests), 8*5*60)
			for _, request := range requests {
				require.Regexp(t, ` _tarn/(catalog|servers)/`, request)
			}
		}
	})
}

func TestAnotherServersTemporaryTableIsNotPurged(t *testing.T) {
	inBubble(t, func(t *testing.T, lake blob.Store) {
		steward, other := startNode(t, lake, catalog.Server{Address: "a:1"}, 0), startNode(t, lake, catalog.Server{Address: "b:1"}, 0)
		require.NoError(t, other.CreateDatabase(t.Context(), "db"))
		def, err := other.CreateTemporaryTable(t.Context(), 1, catalog.Name{Database: "db", Table: "t"}, idSchema(), nil, nil)
		require.NoError(t, err)
		commitRows(t, other.Catalog, def, 1)
		for _, want := range []int{0, 1} {
			time.Sleep(75 * time.Minute)
			folders, err := steward.Purge(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, folders)
			other.DropTemporaryTables(t.Context(), 1)
		}
	})
}

// relay is a source whose every transaction adds one row to each of two tables, and the servers that mirror it in rounds.
type relay struct {
	t            *testing.T
	lake         blob.Store
	pipeline     catalog.Pipeline
	defs         []catalog.Table
	acknowledged atomic.Int64
	ended        atomic.Bool
	observer     *node
}

// session is a pipeline's, until its first fault.
func (r *relay) session(ctx context.Context, n *node) error {
	if err := errors.Join(n.MayRunPipeline(r.pipeline), ctx.Err()); err != nil {
		return err
	}
	acknowledged := r.acknowledged.Load()
	rounds, err := n.Rounds(ctx, r.pipeline.ID)
	if err != nil {
		return err
	}
	defer rounds.Rollback()
	position, _ := strconv.ParseInt(string(rounds.Source()), 10, 64)
	if n.ConfirmPipeline(ctx, r.pipeline) == nil {
		assert.GreaterOrEqual(r.t, position, acknowledged, "the source has forgotten what the lake lacks")
	}
	var tables []*table.Table
	for _, def := range r.defs {
		opened, err := n.Open(ctx, def)
		if err != nil {
			return err
		}
		tables = append(tables, opened)
	}
	for position++; ctx.Err() == nil && !r.ended.Load(); position++ {
		if err := r.round(ctx, rounds, tables, position); err != nil {
			return err
		}
		r.acknowledged.Store(position)
		if position%5 == 0 {
			if _, err := tables[position%2].Compact(ctx, true); err != nil {
				return err
			}
			if _, err := tables[position%2].Vacuum(ctx, time.Nanosecond); err != nil {
				return err
			}
		}
		time.Sleep(1300 * time.Millisecond)
	}
	return nil
}

func (r *relay) round(ctx context.Context, rounds *catalog.Rounds, tables []*table.Table, position int64) error {
	checkpoint := fmt.Append(nil, position)
	for _, opened := range tables {
		w, err := opened.Writer(ctx)
		if err == nil {
			err = rounds.Begin(ctx, w)
		}
		if err != nil {
			return err
		}
		if has, _ := strconv.ParseInt(string(w.Checkpoint()), 10, 64); has < position {
			rows := batch.New(opened.Schema())
			rows.Columns[0].AppendWord(position)
			if err := w.Apply(ctx, table.Change{Rows: rows, Checkpoint: checkpoint}); err != nil {
				return err
			}
		}
	}
	if err := rounds.Publish(); err != nil {
		return err
	}
	sealed, err := rounds.Seal(ctx)
	if err == nil {
		err = sealed.Commit(ctx)
	}
	if err != nil {
		return err
	}
	return rounds.Record(ctx, sealed.Number, checkpoint)
}

// query requires whole transactions, and on a server that can tell the owner, that its files outlast it.
func (r *relay) query(ctx context.Context, n *node) {
	id := n.Self().ID
	snapshots, release, err := n.Pin(ctx, r.defs...)
	if err != nil {
		return
	}
	defer release()
	assert.Equal(r.t, snapshots[0].Rows(), snapshots[1].Rows(), "a query on %q saw part of a transaction", n.server.Address)
	time.Sleep(3 * time.Second)
	for _, snapshot := range snapshots {
		for _, part := range snapshot.Parts {
			if _, err := r.lake.Get(context.Background(), part.Key); part.Tail == nil && err != nil && r.isServer(id) {
				r.t.Errorf("a query on %q lost a file: %v", n.server.Address, err)
			}
		}
	}
}

func (r *relay) isServer(id string) bool {
	assert.NoError(r.t, r.observer.Refresh(context.Background()))
	servers, _ := r.observer.Servers()
	for _, s := range servers {
		if s.ID == id {
			return true
		}
	}
	return false
}

// run mirrors and queries on a server, until the function that it returns is called.
func (r *relay) run(n *node) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var session atomic.Pointer[string]
	n.set(func() {
		n.ousted = func() bool {
			id := session.Load()
			return id != nil && !r.isServer(*id)
		}
	})
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			if id := n.Self().ID; n.MayRunPipeline(r.pipeline) == nil {
				session.Store(&id)
				_ = r.session(ctx, n) // the next one starts from the lake
				session.Store(nil)
			}
		}
	})
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(170 * time.Millisecond) {
			r.query(ctx, n)
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		n.thaw()
		running.Wait()
	})
	r.t.Cleanup(stop)
	return stop
}

func TestServersUnderRandomFaults(t *testing.T) {
	seeds := 10
	if os.Getenv("TARN_SOAK") != "" {
		seeds = 200
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inBubble(t, func(t *testing.T, lake blob.Store) { relayUnderFaults(t, lake, rand.New(rand.NewPCG(uint64(seed), 0))) })
		})
	}
}

func relayUnderFaults(t *testing.T, lake blob.Store, random *rand.Rand) {
	start := func(i int, home string) *node {
		return startNode(t, lake, catalog.Server{Address: fmt.Sprint("server:", i), Home: home}, time.Duration(random.IntN(49)-24)*time.Hour)
	}
	nodes := []*node{start(0, "0"), start(1, "1")}
	r := &relay{t: t, lake: lake, pipeline: nodes[0].putPipeline("p", "fed")}
	for _, name := range []string{"checking", "savings"} {
		r.defs = append(r.defs, createTable(t, nodes[0].Catalog, "db", name, nil))
		require.NoError(t, nodes[0].Claim(t.Context(), r.defs[len(r.defs)-1].ID, "p", name))
	}
	rounds, err := nodes[0].Rounds(t.Context(), r.pipeline.ID)
	require.NoError(t, err)
	require.NoError(t, rounds.Record(t.Context(), 0, []byte("0")))
	require.NoError(t, nodes[1].Refresh(t.Context()))
	r.observer = startNode(t, lake, catalog.Server{}, 0)
	r.run(r.observer)
	stops := []func(){r.run(nodes[0]), r.run(nodes[1])}
	awaitProgress := func(what string) {
		from := r.acknowledged.Load()
		await(t, takeoverMax, "progress after "+what, func() bool { return r.acknowledged.Load() > from+1 })
	}
	for step := range 5 {
		awaitProgress("the last fault")
		i := 0
		if (nodes[1].MayRunPipeline(r.pipeline) == nil) != (random.IntN(5) == 0) {
			i = 1
		}
		n, skip, aim := nodes[i], random.IntN(4), []string{"/_delta_log/", "_tarn/rounds/", "_tarn/servers/", "/"}[random.IntN(4)]
		n.set(func() {
			n.freezesAt = func(op, key string) bool {
				if strings.Contains(key, aim) && (op != "get" || aim == "/") {
					skip--
				}
				return skip < 0
			}
		})
		for deadline := time.Now().Add(10 * time.Second); !n.frozen() && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		switch fault := random.IntN(5); fault {
		case 0: // a pause that may end just as the other server acts
			time.Sleep(time.Duration(14000+random.IntN(2500)) * time.Millisecond)
			n.thaw()
		case 1:
			awaitProgress("a freeze")
			n.thaw()
		case 2:
			stops[i]()
			n.stop()
			nodes[i] = start(i, n.server.Home)
			stops[i] = r.run(nodes[i])
		default:
			n.set(func() { n.dead = true })
			stops[i]()
			n.kill()
			nodes[i] = start(i, []string{n.server.Home, fmt.Sprint("new", step)}[fault-3])
			stops[i] = r.run(nodes[i])
		}
	}
	awaitProgress("the last fault")
	r.ended.Store(true)
	time.Sleep(3 * time.Second)
	for _, n := range append(nodes, r.observer) {
		for _, def := range r.defs {
			require.Equal(t, r.acknowledged.Load(), n.rows(def), "on %q", n.server.Address)
		}
	}
}
