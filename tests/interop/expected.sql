-- With these, Postgres computes what the mirror of a value must be, by the rules in docs/debezium.md.

CREATE FUNCTION finite(at timestamp) RETURNS timestamp STRICT
RETURN CASE at WHEN 'infinity' THEN '9999-12-31 23:59:59.999999' WHEN '-infinity' THEN '0001-01-01' ELSE at END;

-- Postgres counts the months of a part year as 30 days each, Debezium as 30.4375.
CREATE FUNCTION interval_micros(span interval) RETURNS bigint STRICT
RETURN (extract(epoch FROM span) + extract(month FROM span) * 0.4375 * 86400) * 1000000;

CREATE FUNCTION byte(n integer) RETURNS bytea STRICT RETURN set_byte('\x00', 0, n);

CREATE FUNCTION twos_complement(n numeric) RETURNS bytea STRICT LANGUAGE plpgsql AS $$
DECLARE
  bytes bytea := '';
  low integer;
BEGIN
  LOOP
    low := (n % 256 + 256) % 256;
    bytes := byte(low) || bytes;
    n := div(n - low, 256);
    EXIT WHEN n = 0 AND low < 128 OR n = -1 AND low >= 128;
  END LOOP;
  RETURN bytes;
END $$;

CREATE FUNCTION low_byte_first(bits varbit) RETURNS bytea STRICT LANGUAGE plpgsql AS $$
DECLARE
  bytes bytea := '';
  digits text := ltrim(bits::text, '0');
BEGIN
  WHILE digits <> '' LOOP
    bytes := bytes || byte(lpad(right(digits, 8), 8, '0')::bit(8)::integer);
    digits := left(digits, -8);
  END LOOP;
  RETURN bytes;
END $$;

CREATE FUNCTION reversed(bytes bytea) RETURNS bytea STRICT
RETURN (SELECT string_agg(substr(bytes, i, 1), '' ORDER BY i DESC) FROM generate_series(1, length(bytes)) AS i);

-- Little-endian well-known binary: 1 is a point, 2 a line string, 3 a polygon.
CREATE FUNCTION wkb(kind integer, points point[]) RETURNS text STRICT LANGUAGE plpgsql AS $$
DECLARE
  bytes bytea := '\x01' || reversed(int4send(kind));
  p point;
BEGIN
  IF kind = 3 THEN
    points := points || points[1];
    bytes := bytes || reversed(int4send(1));
  END IF;
  IF kind > 1 THEN
    bytes := bytes || reversed(int4send(cardinality(points)));
  END IF;
  FOREACH p IN ARRAY points LOOP
    bytes := bytes || reversed(float8send(p[0])) || reversed(float8send(p[1]));
  END LOOP;
  RETURN replace(encode(bytes, 'base64'), E'\n', '');
END $$;

CREATE FUNCTION points(shape text) RETURNS point[] STRICT
RETURN ARRAY(SELECT found[1]::point FROM regexp_matches(shape, '\([^()]+\)', 'g') AS found);

CREATE FUNCTION corners(b box) RETURNS point[] STRICT
RETURN ARRAY[b[0], point((b[0])[0], (b[1])[1]), b[1], point((b[1])[0], (b[0])[1])];

CREATE FUNCTION point_json(p point) RETURNS jsonb STRICT
RETURN jsonb_build_object('x', p[0], 'y', p[1], 'wkb', wkb(1, ARRAY[p]), 'srid', NULL);

CREATE FUNCTION shape_json(kind integer, points point[], extensions jsonb) RETURNS jsonb STRICT
RETURN jsonb_build_object('wkb', wkb(kind, points), 'srid', NULL, 'extensions', extensions);
