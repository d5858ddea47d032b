//go:build interop

package interop

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"tarn/tests/harness"
)

// TestLayersThroughKills holds history and bronze to what a trigger in the source has seen.
func TestLayersThroughKills(t *testing.T) {
	t.Logf("-seed %d", *seed)
	d, random := startDirect(t), rand.New(rand.NewPCG(*seed, 0))
	d.source(`CREATE TABLE docs (id int PRIMARY KEY, n int, body text); ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
		CREATE SCHEMA audit; CREATE TABLE audit.changes (op text, id int, n int, body text); CREATE SEQUENCE audit.n;
		CREATE FUNCTION audit.note() RETURNS trigger LANGUAGE plpgsql AS $f$ BEGIN
			INSERT INTO audit.changes VALUES (lower(TG_OP), coalesce(NEW.id, OLD.id), NEW.n, md5(NEW.body)); RETURN NULL; END $f$;
		CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON docs FOR EACH ROW EXECUTE FUNCTION audit.note()`)
	d.start("commit_interval = '30ms'", "deletes = 'soft'", "bronze = 'raw'", "history = 'past.{table}'",
		"transform = 'SELECT id, n, MD5(body) AS body FROM batch'")

	var written atomic.Int64
	stop := keepWriting(t, d.pg.URL(), func() string {
		written.Add(1)
		return fmt.Sprintf(`INSERT INTO docs VALUES (%[1]d, nextval('audit.n'), repeat(md5('%[2]d'), 100)) ON CONFLICT DO NOTHING;
			UPDATE docs SET n = nextval('audit.n') WHERE id IN (%[1]d, %[2]d); DELETE FROM docs WHERE id = %[3]d`,
			random.IntN(50), random.IntN(50), random.IntN(100))
	})
	for kill := range int64(5) {
		target := written.Load() + 40 + 7*kill
		harness.Await(t, "more writes", func() error {
			if now := written.Load(); now < target {
				return fmt.Errorf("%d of %d", now, target)
			}
			return nil
		})
		d.server.Kill(t)
		d.server.Start(t)
	}
	stop()

	for mirror, source := range map[string]string{
		"SELECT id, n, body FROM public.docs WHERE NOT _deleted ORDER BY id": "SELECT id, n, md5(body) FROM docs ORDER BY id",
		"SELECT id FROM public.docs ORDER BY id":                             "SELECT DISTINCT id FROM audit.changes ORDER BY id",
		"SELECT id, n, body FROM past.docs ORDER BY n":                       "SELECT id, n, body FROM audit.changes WHERE op <> 'delete' ORDER BY n",
		"SELECT n FROM past.docs WHERE valid_to IS NULL ORDER BY n":          "SELECT n FROM docs ORDER BY n",
		"SELECT _op, id, COALESCE(n, 0) FROM raw.docs ORDER BY 1, 2, 3":      "SELECT op, id, COALESCE(n, 0) FROM audit.changes ORDER BY 1, 2, 3",
	} {
		d.expect(mirror, joined(d.pg.Query(t, source).Strings())...)
	}
	d.expect("SELECT COUNT(*) FROM tarn.rejects", "0")
}
