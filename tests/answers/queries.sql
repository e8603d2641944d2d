-- One query on each line. Stoa must answer as PostgreSQL does, or as DuckDB does where PostgreSQL lacks the
-- syntax or the function. A note after a query names a difference in docs/sql-differences.md, and gives Stoa's answer.

-- Overflow
SELECT b + 1 FROM n WHERE id = 1;
SELECT b - 1 FROM n WHERE id = 2;
SELECT b * 2 FROM n WHERE id = 4;
SELECT -b FROM n WHERE id = 2;
SELECT abs(b) FROM n WHERE id = 2;
SELECT b / -1 FROM n WHERE id = 2;
SELECT i + i FROM n WHERE id = 1;
SELECT i * i FROM n WHERE id = 1;
SELECT s + s FROM n WHERE id = 1;
SELECT -i FROM n WHERE id = 2;
SELECT i + 1 FROM n WHERE id = 1; -- Integer constants: 2147483648
SELECT 9223372036854775807 + 1;
SELECT 4611686018427387904 * 2;
SELECT id FROM n WHERE b + 10 < 0;
SELECT id, CASE WHEN id > 4 THEN b * 2 END FROM n;
SELECT id % 2, sum((id - 4) * INTERVAL '1 month -2 days 3 seconds') FROM e GROUP BY 1;
SELECT sum(ts - TIMESTAMPTZ '2026-01-01 00:00Z') FROM e;
SELECT sum(b) FROM n WHERE b > 0; -- Sums of integers: error
SELECT g, sum(b) FROM n GROUP BY g; -- Sums of integers: error
SELECT sum(DISTINCT b) FROM n WHERE b > 0; -- Sums of integers: error
SELECT sum(b) OVER (ORDER BY id) FROM n WHERE b > 0; -- Sums of integers: error
SELECT sum(b) OVER (ORDER BY id ROWS 1 PRECEDING) FROM n; -- Sums of integers: error
SELECT sum(b) FROM n WHERE id IN (1, 2, 4);
SELECT sum(i), sum(s), sum(DISTINCT i), sum(i + 1) FROM n WHERE id > 1;
SELECT sum(CAST(b AS DECIMAL(38, 0))) FROM n;
SELECT avg(i) FROM n WHERE id > 2;
SELECT avg(b) FROM n WHERE id > 2; -- Means of integers: 2308094809030000000
SELECT i / 2, i % 2, i / -2, i % -2 FROM n WHERE id IN (3, 4);
SELECT i / 0 FROM n WHERE id = 3;
SELECT i % 0 FROM n WHERE id = 3;
SELECT f / 0 FROM n WHERE id = 3; -- Infinity: inf
SELECT f * f FROM n WHERE id = 5; -- Infinity: inf
SELECT power(2, 10), power(2, 64), power(2, -1), power(2.0, 0.5);
SELECT 2 ^ 3; -- Caret: 1
SELECT 5 & 3, 5 | 3, 1 << 4, 256 >> 2;
SELECT sqrt(f) FROM n WHERE id = 4;
SELECT ln(i) FROM n WHERE id = 5; -- Infinity: -inf
SELECT log(100), exp(0), mod(7, 3), sign(-2), gcd(12, 18), factorial(5);

-- Decimals
SELECT id, d, w FROM n;
SELECT sum(d), min(d), max(d), sum(d * i) FILTER (WHERE id > 2) FROM n;
SELECT avg(d) FROM n WHERE id < 4; -- Dividing decimals: 0.933333
SELECT d + d, d - 1, d * d, d % 2, -d, abs(d) FROM n;
SELECT d / 3 FROM n WHERE id = 3; -- Dividing decimals: 0.833333
SELECT d / 0 FROM n WHERE id = 3;
SELECT w + w FROM n WHERE id = 3; -- Long decimals: error
SELECT w + 1 FROM n WHERE id IN (1, 2);
SELECT sum(w) FROM n; -- Long decimals: error
SELECT sum(w) FROM n WHERE id <> 3;
SELECT id FROM n WHERE d = 0.1 OR d > 9999999999.98;
SELECT id FROM n WHERE w = 1234567890123456789012345678.0123456789;
SELECT id FROM n WHERE w > 1.004 AND w < 1.006;
SELECT id FROM n WHERE d IN (0.1, 2.5, 1.01);
SELECT id FROM n WHERE d BETWEEN 0.1 AND 0.2;
SELECT d * 1.1 FROM n WHERE id < 5;
SELECT d + 0.2 = 0.3 FROM n WHERE id = 1; -- Constants with a point: false
SELECT 0.1 + 0.2 = 0.3; -- Constants with a point: false
SELECT round(d), round(d, 1), ceil(d), floor(d), trunc(d) FROM n;
SELECT round(2.5), round(-2.5), round(1234.5, -2);
SELECT round(1.005, 2); -- Constants with a point: 1
SELECT round(f) FROM n WHERE id <> 5; -- Rounding a half: -1; -3; 1; 2; 3; null
SELECT 12345678901234567890123 + 1;
SELECT id FROM n WHERE b = 9007199254740992;
SELECT id FROM n WHERE b = 9007199254740993.0;

-- Casts
SELECT CAST(f AS INT) FROM n WHERE id <> 5;
SELECT CAST(f AS BIGINT) FROM n WHERE id = 5;
SELECT CAST(d AS BIGINT), CAST(d AS DECIMAL(12, 1)), CAST(d AS DOUBLE PRECISION) FROM n;
SELECT CAST(2.5 AS INT), CAST(-2.5 AS INT), CAST(1.9 AS INT), CAST(1.005 AS DECIMAL(5, 2));
SELECT CAST(d AS DECIMAL(5, 2)) FROM n;
SELECT CAST(b AS INT) FROM n;
SELECT CAST(i AS SMALLINT) FROM n;
SELECT CAST(t AS INT) FROM n WHERE id = 3;
SELECT CAST(t AS INT) FROM n WHERE id = 5;
SELECT CAST(t AS INT) FROM n WHERE id = 2;
SELECT CAST(t AS DECIMAL(5, 0)), CAST(t AS DOUBLE PRECISION) FROM n WHERE id IN (3, 5);
SELECT CAST(t AS DECIMAL(5, 0)) FROM n WHERE id = 2;
SELECT try_cast(t AS INT) FROM n WHERE id < 5;
SELECT CAST('yes' AS BOOLEAN), CAST('0' AS BOOLEAN), CAST(true AS INT), CAST(2 AS BOOLEAN);
SELECT CAST('maybe' AS BOOLEAN);
SELECT CAST(i AS VARCHAR), CAST(d AS VARCHAR), CAST(ok AS VARCHAR) FROM n;
SELECT CAST(CAST(3 AS DOUBLE PRECISION) AS VARCHAR); -- Values as text: 3.0
SELECT CAST('NaN' AS DOUBLE PRECISION) > 1e308, CAST('NaN' AS DOUBLE PRECISION) = CAST('NaN' AS DOUBLE PRECISION), CAST('-Infinity' AS REAL);
SELECT CAST('NaN' AS DOUBLE PRECISION)::INT;
SELECT f * 0 = 0 FROM n WHERE id = 4;
SELECT count(DISTINCT f * 0) FROM n; -- Negative zero: 2
SELECT CAST('2026-02-30' AS DATE);
SELECT CAST('abcdef' AS VARCHAR(3)); -- Lengths of text: abcdef
SELECT CAST(0.1 AS FLOAT) = 0.1; -- FLOAT: false
SELECT id FROM n WHERE i < '10';
SELECT id FROM n WHERE i = 7.5 OR i > 6.5;
SELECT id FROM n WHERE i IN ('7', '0');

-- Nulls
SELECT count(*), count(i), count(DISTINCT i), min(t), max(t), bool_and(ok), bool_or(ok), every(ok) FROM n;
SELECT sum(i), avg(i), min(i), count(i), string_agg(t, ',') FROM n WHERE id > 99;
SELECT id FROM n WHERE i NOT IN (7, NULL);
SELECT id FROM n WHERE i NOT IN (SELECT i FROM n WHERE id > 4);
SELECT id FROM n WHERE i NOT IN (SELECT i FROM n WHERE id = 3);
SELECT id, i IN (7, NULL), i IS DISTINCT FROM 7, ok AND NULL, ok OR NULL, NOT ok, ok IS NOT TRUE FROM n;
SELECT id, i IN (SELECT i FROM n WHERE id > 4) FROM n;
SELECT id FROM n a WHERE NOT EXISTS (SELECT 1 FROM n b WHERE b.i = a.i AND b.id <> a.id);
SELECT id, (SELECT count(*) FROM n b WHERE b.i = a.i) FROM n a;
SELECT id FROM n WHERE i > ALL (SELECT i FROM n WHERE id > 99);
SELECT (SELECT id FROM n);
SELECT id FROM n ORDER BY i, id;
SELECT id FROM n ORDER BY i DESC, id;
SELECT id FROM n ORDER BY t NULLS FIRST, id;
SELECT coalesce(i, -1), nullif(i, 7), greatest(i, 0, NULL), least(i, NULL), t || 'x', concat(t, 'x'), concat_ws('-', g, t) FROM n;
SELECT a.id, b.id FROM n a FULL JOIN n b ON a.i = b.i AND a.id < b.id;
SELECT g, ok, count(*), grouping(g) FROM n GROUP BY ROLLUP (g, ok);
SELECT i FROM n INTERSECT SELECT i FROM n WHERE id > 4;
SELECT i FROM n EXCEPT SELECT i FROM n WHERE id > 4;
SELECT i FROM n EXCEPT ALL SELECT i FROM n WHERE id > 4;
(SELECT DISTINCT ON (id) 7 AS seven FROM n) EXCEPT ALL SELECT 7;
SELECT list(id ORDER BY id DESC) FROM n;
SELECT i FROM n INTERSECT ALL SELECT i FROM n WHERE id > 4;
SELECT DISTINCT ON (g) g, id FROM n ORDER BY g, id DESC;

-- Text
SELECT length(t), octet_length(t), substring(t FROM 2 FOR 3), substr(t, 0, 3), left(t, -1), reverse(t), position('a' IN t), trim(t) FROM n;
SELECT t LIKE 'a\%b\_c', t ILIKE 's%', t LIKE '___', t ~ '^[0-9]', t SIMILAR TO '(a|1)%' FROM n;
SELECT split_part('a,b,c', ',', -1), lpad('x', 3, 'ab'), replace('aXa', 'a', ''), initcap('ab cd'), translate('abc', 'ab', 'x');
SELECT regexp_replace('aaa', 'a', 'b'), regexp_replace('aaa', '(a)', '\1b', 'g');
SELECT md5(t), encode(sha256(CAST('abc' AS BYTEA)), 'hex') FROM n;
SELECT regexp_extract(t, '([0-9]+)\.?([0-9]*)'), regexp_extract(t, '([0-9]+)\.?([0-9]*)', 2) FROM n;
SELECT 'n' || 1 + 2; -- Concatenation: error
SELECT string_agg(t, '|' ORDER BY id DESC) FROM n;

-- Aggregates and windows
SELECT g, count_if(ok), arg_max(id, d), arg_min(t, b), max_by(d, id) FROM n WHERE g IS NOT NULL GROUP BY g;
SELECT id, count_if(ok) OVER (ORDER BY id), arg_max(id, b) OVER (ORDER BY id ROWS 2 PRECEDING) FROM n;
SELECT mode() WITHIN GROUP (ORDER BY i), mode() WITHIN GROUP (ORDER BY g), mode() WITHIN GROUP (ORDER BY g DESC) FROM n;
SELECT quantile_disc(i, 0.9), mode(i), quantile_disc(d, 0.5) FROM n;
SELECT g, percentile_disc(0.5) WITHIN GROUP (ORDER BY b), percentile_disc(0) WITHIN GROUP (ORDER BY t), percentile_disc(0.3) WITHIN GROUP (ORDER BY d DESC) FROM n GROUP BY g;
SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY i) FROM n WHERE id > 2;
SELECT median(id) FROM n WHERE id < 5;
SELECT stddev(id), variance(id), var_pop(id), corr(id, s) FROM n;
SELECT stddev(id) FROM n WHERE id = 1;
SELECT id, row_number() OVER (ORDER BY i, id), rank() OVER (ORDER BY i), dense_rank() OVER (ORDER BY i DESC) FROM n;
SELECT id, percent_rank() OVER (ORDER BY i), cume_dist() OVER (PARTITION BY g ORDER BY i), ntile(3) OVER (ORDER BY id) FROM n;
SELECT id, lag(i) OVER (ORDER BY id), lead(i, 2, -1) OVER (PARTITION BY g ORDER BY id), nth_value(i, 2) OVER (PARTITION BY g ORDER BY id) FROM n;
SELECT id, first_value(i) OVER (PARTITION BY g ORDER BY id), last_value(i) OVER (PARTITION BY g ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM n;
SELECT id, sum(s) OVER (ORDER BY i), sum(d) OVER (PARTITION BY g), count(*) OVER (), max(t) OVER (PARTITION BY ok) FROM n;
SELECT id, sum(s) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND 1 FOLLOWING), min(d) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM n;
SELECT id, sum(id) OVER (ORDER BY s RANGE BETWEEN 7 PRECEDING AND 7 FOLLOWING), count(*) OVER (ORDER BY i GROUPS 1 PRECEDING) FROM n WHERE id > 2;
SELECT id, count(*) OVER (ORDER BY b RANGE BETWEEN 10 PRECEDING AND 10 FOLLOWING) FROM n; -- Frames at a type's end: 1 3; 2 1; 3 1; 4 3; 5 2; 6 1; 7 2
SELECT id, sum(id) FILTER (WHERE ok) OVER (PARTITION BY g) FROM n;
SELECT total FROM (SELECT id, sum(f) OVER (ORDER BY id ROWS 1 PRECEDING) AS total FROM n) w WHERE id = 7; -- Moving sums of floats: 0
SELECT id FROM n QUALIFY row_number() OVER (PARTITION BY g ORDER BY id DESC) = 1;
WITH RECURSIVE r(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM r WHERE k < 5) SELECT sum(k) FROM r;

-- Nested types
SELECT id, xs[1], xs[9], xs[0], cardinality(xs), 4 = ANY(xs), xs @> ARRAY[1], array_position(tags, 'x') FROM l;
SELECT id, xs[2:3], xs || ARRAY[9], array_to_string(tags, '+') FROM l WHERE id < 3;
SELECT 2 = ANY(xs) FROM l WHERE id = 2; -- Lists: false
SELECT xs[-1] FROM l WHERE id = 1; -- Lists: 3
SELECT array_length(xs, 1) FROM l; -- Lists: 0; 2; 3; null
SELECT array_agg(i ORDER BY id), array_agg(DISTINCT g ORDER BY g) FROM n;
SELECT id FROM l ORDER BY xs, id;
SELECT id, unnest(xs) FROM l;
SELECT id, x FROM l CROSS JOIN unnest(l.xs) AS u(x);
SELECT id, x FROM l, unnest(xs) x WHERE x > 1;
SELECT id, x FROM l LEFT JOIN unnest(l.xs) AS u(x) ON true;
SELECT id, x FROM l JOIN LATERAL unnest(l.xs) AS u(x) ON x > id;
SELECT id, x, k FROM l, unnest(xs) WITH ORDINALITY AS u(x, k);
SELECT id, x, tag FROM l, unnest(xs, tags) AS u(x, tag);
SELECT id, x, tag FROM l, unnest(xs) AS a(x), unnest(tags) AS b(tag);
SELECT n.t, u.x FROM l CROSS JOIN unnest(l.xs) AS u(x) JOIN n ON n.id = u.x;
SELECT n.t, u.x FROM l, unnest(l.xs) AS u(x) JOIN n ON n.id = u.x;
SELECT * FROM unnest(ARRAY['p', 'q']) WITH ORDINALITY AS u(v, k);
SELECT id FROM n WHERE id IN (SELECT x FROM l, unnest(xs) AS u(x));
SELECT (SELECT max(x) FROM l, unnest(xs) AS u(x));
SELECT id, (SELECT sum(x) FROM unnest(xs) AS u(x)) FROM l; -- Subqueries: error
SELECT r.a, r.items[1].sku, i.sku, tag FROM (SELECT {'a': 1, 'items': [{'sku': 'p', 'tags': ['x']}, {'sku': 'q', 'tags': ['y', 'z']}]} AS r) t, unnest(t.r.items) AS u(i), unnest(i.tags) AS v(tag);
SELECT (MAP {'k': 1})['k'], (MAP {'k': 1})['none'], ({'a': {'b': 2}}).a.b;
SELECT doc::JSON -> 'a' -> 'b' ->> 0, doc::JSON -> 'a' -> 'b' ->> -2, doc::JSON ->> 'n', doc::JSON ->> 't', doc::JSON ->> 'a.b', doc::JSON ->> 1, (doc::JSON -> 'n')::VARCHAR, (doc::JSON -> 't')::VARCHAR FROM l;
SELECT id FROM l WHERE doc::JSON ->> 'a.b' = '1' AND doc::JSON ->> 'a.b' || 'x' || 'y' = '1xy';

-- Dates
SELECT day + 1, day - DATE '2026-01-01', extract(dow FROM day), extract(doy FROM day), extract(week FROM day), extract(isodow FROM day) FROM e;
SELECT CAST(day + INTERVAL '1 month' AS DATE), CAST(day - INTERVAL '1 year' AS DATE) FROM e;
SELECT day + INTERVAL '36 hours' FROM e WHERE id = 1;
SELECT day + clock, clock + INTERVAL '1 hour', extract(second FROM clock) FROM e WHERE id = 1;
SELECT date_diff('day', day, DATE '2026-12-31'), date_diff('month', day, DATE '2026-12-01'), date_diff('year', day, DATE '2026-01-01'), date_diff('week', day, DATE '2026-12-31'), date_diff('quarter', day, DATE '2026-12-31') FROM e;
SELECT date_diff('hour', TIMESTAMP '2026-01-01 10:59:00', TIMESTAMP '2026-01-01 11:01:00'), date_diff('second', TIMESTAMP '2026-01-02 00:00:00', TIMESTAMP '2026-01-01 00:00:00');
SELECT to_char(day, 'YYYY-MM-DD'), to_char(day, 'Dy, DD Mon YYYY'), to_date('04.03.2026', 'DD.MM.YYYY') FROM e;
SELECT extract(second FROM ts) FROM e WHERE id = 6; -- Seconds: 59
SELECT id FROM n ORDER BY id OFFSET 1 ROWS FETCH FIRST 2 ROWS ONLY;
SELECT make_date(2026, 2, 28), TIMESTAMP '2026-01-31 10:00:00' + INTERVAL '1 month';
SELECT TIMESTAMP '9999-12-31 00:00:00'; -- Far years: error
SELECT CAST(ts AS VARCHAR) FROM e WHERE id = 1; -- Values as text: 2026-12-12T02:00:00Z
SELECT INTERVAL '1 day' = INTERVAL '24 hours', INTERVAL '1 month' < INTERVAL '31 days';
SELECT id, TIMESTAMPTZ '2026-12-13T00:00:00Z' - ts > INTERVAL '7 days', ts - TIMESTAMPTZ '2026-03-01T00:00:00Z' BETWEEN INTERVAL '1 day' AND INTERVAL '1 month' FROM e;
SELECT max(i) FROM (VALUES (INTERVAL '1 day'), (INTERVAL '30 hours')) AS v(i); -- Sorting intervals: 1 day, 0:00:00
SELECT id, day + id * INTERVAL '1 day', day + INTERVAL '1 month' * 1.5, day - INTERVAL '1 day' / 3 FROM e;
SELECT day + CAST('5 hours' AS INTERVAL), day + (INTERVAL '2 hours' + INTERVAL '3 hours') FROM e;
SELECT extract(day FROM d), extract(hour FROM d), extract(minute FROM d), extract(epoch FROM d) FROM (SELECT TIMESTAMP '2026-03-01 05:07:00' - TIMESTAMP '2026-01-01' AS d) AS v;
SELECT to_char(day, 'YYYY-"Q"Q'), to_char(day, 'DD-MON-YY "of" mon, dy ID'), to_char(ts, 'FMHH12:MI am') FROM e;
SELECT to_char(day, 'YYYY-WW') FROM e WHERE id = 1; -- Date patterns: error
SELECT to_char(ts, 'SSSS') FROM e WHERE id = 1; -- Date patterns: error
SELECT to_char(day, CASE WHEN id = 1 THEN 'YYYY' ELSE 'MM' END) FROM e WHERE id = 1; -- Date patterns: error
SELECT id, to_char(day, 'YYYY-MM'::text) FROM e;
SELECT to_date('2026-03', 'YYYY-MM'), to_timestamp('2026-02-01 10', 'YYYY-MM-DD HH24'), to_timestamp('2026-02-01 10:30:15', 'YYYY-MM-DD HH:MI:SS');
FROM e;
SELECT dayofweek(day), dayname(day), monthname(day), last_day(day), len([1, 2, 3]), length(['a']) FROM e;
SELECT DISTINCT lower(g), i / 2 FROM n ORDER BY lower(g), i / 2;
SELECT id % 2 + 1, count(*) FROM n GROUP BY ROLLUP (id % 2 + 1);
SELECT CAST(180 / 3.14159265358979323846 AS DOUBLE PRECISION), f < 0.10000000000000001, w = 1234567890123456789012345678.0123456789 FROM n;
SELECT regexp_replace('a5', '(\d)', '$1'); -- Dollars in replacements: a5
SELECT ts AT TIME ZONE '+05:30' FROM e WHERE id = 1; -- Offsets as zones: 2026-12-12T07:30:00

-- zones: UTC America/New_York Asia/Kolkata America/Santiago
SELECT id, ts, CAST(ts AS DATE), CAST(ts AS TIMESTAMP), CAST(ts AS TIME) FROM e;
SELECT id, extract(hour FROM ts), extract(day FROM ts), extract(dow FROM ts), CAST(extract(epoch FROM ts) AS DOUBLE PRECISION), extract(year FROM ts) FROM e;
SELECT id, extract(second FROM ts) FROM e WHERE id = 1;
SELECT id, date_trunc('day', ts), date_trunc('hour', ts), date_trunc('week', ts), date_trunc('month', ts), date_trunc('second', ts) FROM e;
SELECT id, ts AT TIME ZONE 'America/New_York', CAST(ts AT TIME ZONE 'Asia/Tokyo' AS DATE) FROM e;
SELECT CAST(to_timestamp(1797040800) AT TIME ZONE 'America/New_York' AS DATE), CAST(CAST('2026-12-12T02:00:00Z' AS TIMESTAMPTZ) AT TIME ZONE 'America/New_York' AS DATE);
SELECT CAST(to_timestamp(1797040800) AS DATE), CAST(TIMESTAMP '2026-12-11 21:00:00' AT TIME ZONE 'America/New_York' AS DATE);
SELECT TIMESTAMP '2026-07-01 12:00:00' AT TIME ZONE 'Europe/Paris', CAST('2026-07-01 12:00:00' AS TIMESTAMPTZ), CAST(TIMESTAMP '2026-07-01 12:00:00' AS TIMESTAMPTZ);
SELECT TIMESTAMP '2026-03-08 02:30:00' AT TIME ZONE 'America/New_York';
SELECT TIMESTAMP '2026-11-01 01:30:00' AT TIME ZONE 'America/New_York';
SELECT CAST('2026-03-08 02:30:00' AS TIMESTAMPTZ), CAST('2026-11-01 01:30:00' AS TIMESTAMPTZ);
SELECT id, CAST(day AS TIMESTAMPTZ) FROM e;
SELECT id, ts + INTERVAL '24 hours', ts - INTERVAL '1 month' FROM e;
SELECT id, ts + INTERVAL '1 day' FROM e;
SELECT CAST(TIMESTAMP '2026-03-08 12:00:00' AS TIMESTAMPTZ), TIMESTAMP '2026-03-08 02:30:00';
SELECT id, ts - TIMESTAMPTZ '2026-03-07T00:00:00Z' FROM e;
SELECT id FROM e WHERE ts >= '2026-12-12' OR ts < '2026-03-08 02:00:00';
SELECT id FROM e WHERE ts >= DATE '2026-12-12';
SELECT id FROM e WHERE ts < TIMESTAMP '2026-03-08 03:00:00';
SELECT id, ts < day FROM e WHERE id < 6;
SELECT id FROM e WHERE CAST(ts AS DATE) = '2026-12-11';
SELECT id FROM e WHERE date_trunc('day', ts) = '2026-11-01';
SELECT id FROM e WHERE extract(year FROM ts) = 1970;
SELECT id, to_char(ts, 'YYYY-MM-DD HH24:MI:SS') FROM e;
SELECT id, date_bin(INTERVAL '6 hours', ts, TIMESTAMPTZ '2001-01-01T00:00:00Z') FROM e;
SELECT id, date_diff('day', ts, TIMESTAMPTZ '2026-12-31T12:00:00Z'), date_diff('minute', ts, TIMESTAMPTZ '2026-12-31T12:00:00Z') FROM e WHERE id <> 6;
SELECT id, count(*) OVER (ORDER BY ts RANGE INTERVAL '1 hour' PRECEDING) FROM e;
SELECT CAST(now() AS DATE) = current_date, CAST(now() AS TIMESTAMP) = now();
