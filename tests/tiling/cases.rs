//! The queries on which the tiling law is tried. One that ends in `-- ordered` has a total order.

use fastrand::Rng;

pub(super) fn joins() -> Vec<String> {
    let predicates = [
        "a.k = b.k",
        "a.j = b.k AND a.s = b.s",
        "a.k = b.k AND a.id < b.id",
        "a.k IS NOT DISTINCT FROM b.k",
        "a.n = b.j",
        "a.f = b.f",
        "a.k < b.j - 20",
        "abs(a.f - b.f) < 0.5 OR a.id = b.id",
    ];
    let mut queries = vec!["SELECT count(*), sum(a.k * b.j) FROM a CROSS JOIN b".to_owned()];
    for on in predicates {
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
            queries.push(format!("SELECT a.id, a.s, b.id, b.k FROM a {kind} JOIN b ON {on}"));
        }
        for (kind, kept) in [("LEFT SEMI", "a"), ("LEFT ANTI", "a"), ("RIGHT SEMI", "b"), ("RIGHT ANTI", "b")] {
            queries.push(format!("SELECT {kept}.id, {kept}.k FROM a {kind} JOIN b ON {on}"));
        }
        queries.push(format!("SELECT id FROM a WHERE id % 5 = 0 OR EXISTS (SELECT 1 FROM b WHERE {on})"));
    }
    queries
}

/// Three tables under mixed joins and selective filters, which pass keys, then perhaps a grouping.
pub(super) fn join_trees() -> Vec<String> {
    let mut rng = Rng::with_seed(1);
    let query = |_| {
        let mut pick = |options: &[&'static str]| *rng.choice(options).unwrap();
        let (kinds, keys) = (["INNER", "INNER", "INNER", "LEFT", "RIGHT", "FULL"], ["k", "k", "j", "id"]);
        let filters = ["true", "true", "id < 4", "s = 'x'", "k > 20"];
        let [a, b, c] = ["a", "b", "c"].map(|name| format!("(SELECT * FROM {name} WHERE {}) {name}", pick(&filters)));
        let first = format!("a.{} = b.{}", pick(&keys), pick(&keys));
        let second = format!("b.{} = c.{}", pick(&keys), pick(&keys));
        let (x, y, extra) = (pick(&kinds), pick(&kinds), pick(&["", "", " AND a.n <= b.n", " AND a.j = b.j"]));
        let from = match pick(&["left", "right"]) {
            "left" => format!("{a} {x} JOIN {b} ON {first}{extra} {y} JOIN {c} ON {second}"),
            _ => format!("{a} {x} JOIN ({b} {y} JOIN {c} ON {second}) ON {first}{extra}"),
        };
        match pick(&["", "a.k", "b.k", "c.k", "b.j, a.s"]) {
            "" => format!("SELECT a.id, b.id, c.id, c.s FROM {from}"),
            groups => {
                format!("SELECT {groups}, count(*), count(c.id), sum(a.f), max(b.s) FROM {from} GROUP BY {groups}")
            }
        }
    };
    (0..70).map(query).collect()
}

pub(super) const COUNTER_EXAMPLES: &str = "
    SELECT a.id, b.id, c.id FROM a LEFT JOIN (b JOIN c ON b.k = c.k) ON a.j = b.j
    SELECT a.id, count(c.id) FROM a LEFT JOIN (b JOIN c ON b.k = c.k) ON a.id = b.j GROUP BY a.id
    SELECT id FROM a WHERE k NOT IN (SELECT k FROM b)
    SELECT id FROM a WHERE k NOT IN (SELECT k FROM b WHERE k > 10)
    SELECT id FROM a WHERE id < 5 AND j NOT IN (SELECT k FROM b)
    SELECT id FROM a WHERE j NOT IN (SELECT j FROM b WHERE b.k = a.k)
    SELECT id FROM a WHERE k NOT IN (SELECT k FROM b) OR id = 3
    SELECT b.k, count(*) FROM a LEFT JOIN b ON a.k = b.k GROUP BY b.k
    SELECT a.k, count(*) FROM a FULL JOIN b ON a.k = b.k GROUP BY a.k
    SELECT b.k, count(*) OVER (PARTITION BY b.k) FROM a LEFT JOIN b ON a.k = b.k
    SELECT k, s, count(*), grouping(k) FROM a GROUP BY ROLLUP (k, s)
    SELECT k, j, sum(f) FROM a GROUP BY GROUPING SETS ((k), (j), (k, j), ())
    SELECT k, count(*) FROM (SELECT k, j FROM a GROUP BY CUBE (k, j)) GROUP BY k
    SELECT count(*), sum(k), min(s), avg(f) FROM a WHERE id < 0
    SELECT count(*) FROM a JOIN b ON a.k = b.k WHERE b.id > 1000
    SELECT k, count(*) FROM a WHERE k IS NULL OR k < 5 GROUP BY k
    SELECT count(DISTINCT r) = count(DISTINCT x.id) FROM (SELECT id, random() AS r FROM a) x JOIN b ON r < 2 + abs(b.id)
    SELECT count(DISTINCT r) = count(DISTINCT x.id) FROM (SELECT id, k, random() AS r FROM a) x JOIN b ON x.k = b.j
    SELECT count(DISTINCT x.id) <= 3 FROM (SELECT id FROM a ORDER BY n LIMIT 3) x CROSS JOIN b
    SELECT count(DISTINCT x.id) = count(DISTINCT r) FROM (SELECT id, row_number() OVER () AS r FROM a) x CROSS JOIN b
    WITH t AS (SELECT j, sum(f * 0.1 + id / 7.0) AS v FROM a GROUP BY j) SELECT count(*) > 0 FROM t WHERE v = (SELECT max(v) FROM t)
    WITH t AS (SELECT j, sum(id / 7.0) AS v FROM a GROUP BY j) SELECT x.j FROM t x JOIN t y ON x.v = y.v AND x.j = y.j
    SELECT count(DISTINCT t) <= 1 FROM (SELECT now() AS t FROM a)
    SELECT a.id, b.id FROM a JOIN b ON CAST(a.k AS VARCHAR) = b.s OR a.k = b.k
    SELECT a.id, t.c FROM a JOIN (SELECT k, count(*) AS c FROM b GROUP BY k) t ON a.j = t.k WHERE a.id < 4
    SELECT a.id, t.r FROM a JOIN (SELECT k, rank() OVER (ORDER BY k) AS r FROM b) t ON a.j = t.k WHERE a.id < 4
    SELECT a.id, t.id FROM a JOIN (SELECT * FROM b ORDER BY id LIMIT 9) t ON a.j = t.k WHERE a.id < 4
    SELECT a.id, b.id FROM a JOIN b ON a.j IS NOT DISTINCT FROM b.j WHERE a.id < 6
    SELECT id FROM a WHERE k <> 7 AND 100 / (k - 7) > 3
    WITH RECURSIVE r AS (SELECT id FROM a WHERE id = 0 UNION ALL SELECT a.id FROM a JOIN r ON a.id = r.id + 7) SELECT * FROM r
";

pub(super) const AGGREGATES: &str = "
    SELECT k, count(*), sum(j), min(s), max(f), avg(f), bool_or(n > 3) FROM a GROUP BY k
    SELECT s, n, count(j), median(f), sum(f) FILTER (WHERE k > 5) FROM a GROUP BY s, n
    SELECT f, count(*) FROM a GROUP BY f
    SELECT k % 3, count(*) FROM a GROUP BY k % 3 HAVING count(*) > 2
    SELECT make_array(n), count(*) FROM a GROUP BY make_array(n)
    SELECT count(DISTINCT j) FROM a
    SELECT count(DISTINCT j), count(DISTINCT s), sum(DISTINCT k) FROM a
    SELECT n, count(DISTINCT j), count(DISTINCT s) FROM a GROUP BY n
    SELECT n + 1, array_agg(id ORDER BY id DESC), first_value(s ORDER BY id) FROM a GROUP BY n + 1
    SELECT array_agg(id ORDER BY j, id), last_value(j ORDER BY id), string_agg(s, '|' ORDER BY id) FROM a
    SELECT DISTINCT j, s FROM a
    SELECT DISTINCT ON (j) j, id FROM a ORDER BY j, id DESC -- ordered
    SELECT c, count(*) FROM (SELECT a.id, count(b.id) AS c FROM a LEFT JOIN b ON a.id = b.j GROUP BY a.id) GROUP BY c
    SELECT x.j, x.c, y.c FROM (SELECT j, count(*) AS c FROM a GROUP BY j) x FULL JOIN (SELECT j, sum(f) AS c FROM b GROUP BY j) y ON x.j = y.j
    SELECT x.c, y.c FROM (SELECT j, n, count(*) AS c FROM a GROUP BY j, n) x JOIN (SELECT n, j, max(id) AS c FROM b GROUP BY n, j) y ON x.j = y.j AND x.n = y.n
    SELECT id, row_number() OVER (PARTITION BY k ORDER BY id), sum(j) OVER (PARTITION BY s) FROM a
    SELECT id, lag(j) OVER (PARTITION BY n % 2, s ORDER BY id), rank() OVER (ORDER BY j) FROM a
    SELECT id, sum(f) OVER (PARTITION BY j ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM a
    SELECT id, rank() OVER w, dense_rank() OVER w, sum(j) OVER w, avg(f) OVER w, min(n) OVER w, max(f) OVER w, count(j) OVER w FROM a WINDOW w AS (PARTITION BY s ORDER BY n DESC)
    SELECT id, lead(s, 2) OVER w, lag(f, 0) OVER w, lag(j, -1) OVER w, lag(j, 1, 5) OVER w FROM a WINDOW w AS (PARTITION BY n ORDER BY id)
    SELECT id, lead(s, 2) OVER w, lag(j) OVER w, max(j) OVER (w ROWS UNBOUNDED PRECEDING) FROM a WINDOW w AS (PARTITION BY n ORDER BY id)
    SELECT id, count(*) OVER (PARTITION BY n), sum(CAST(f AS DECIMAL(9, 2))) OVER (PARTITION BY n), avg(j) OVER (PARTITION BY n) FROM a
    SELECT id, sum(j) FILTER (WHERE k > 5) OVER (PARTITION BY n ORDER BY j), lag(j) IGNORE NULLS OVER (PARTITION BY s ORDER BY id) FROM a
    SELECT id, lag(j) OVER (PARTITION BY n ORDER BY id), lag(j) OVER (PARTITION BY n ORDER BY id DESC) FROM a
    SELECT id, avg(j) OVER w, count(j) OVER w, min(j) OVER w FROM a WINDOW w AS (PARTITION BY n % 2 ORDER BY id ROWS 3 PRECEDING)
    SELECT id, max(j) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND 4 FOLLOWING), sum(j) OVER (), sum(k) OVER (ORDER BY j) FROM a
    SELECT id, sum(j) OVER (PARTITION BY s ORDER BY id ROWS BETWEEN 2 PRECEDING AND UNBOUNDED FOLLOWING) FROM a
    SELECT id, sum(j) OVER (ORDER BY id ROWS BETWEEN 5 PRECEDING AND 2 PRECEDING) FROM a
    SELECT id, j - avg(j) OVER (PARTITION BY s), count(*) FILTER (WHERE j > 3) OVER (PARTITION BY s) FROM a x WHERE k > 2
    SELECT id, max(f) OVER (), count(DISTINCT j) OVER () FROM a
    SELECT id, j FROM a QUALIFY rank() OVER (PARTITION BY s ORDER BY j DESC) = 1
    SELECT * FROM (SELECT id, row_number() OVER (ORDER BY j, id) AS r FROM a) WHERE r < 2
    SELECT id FROM a WHERE j > ALL (SELECT k FROM b WHERE k < 9) OR j <= ANY (SELECT j FROM c WHERE id < 3)
    SELECT id FROM a WHERE (j >= ALL (SELECT j FROM b)) IS NULL AND j < ALL (SELECT j FROM b WHERE id < 0)
    SELECT id FROM a WHERE (j > ANY (SELECT j FROM b)) IS NOT TRUE OR f < ALL (SELECT f FROM b WHERE f > 3)
    SELECT id FROM a WHERE j = ANY (SELECT k FROM b) AND k <> ALL (SELECT j FROM c WHERE id < 3)
    SELECT id, j FROM a ORDER BY j DESC NULLS FIRST, id -- ordered
    SELECT s FROM a ORDER BY s, id LIMIT 7 OFFSET 5 -- ordered
    SELECT * FROM a ORDER BY j NULLS FIRST, id LIMIT 1 -- ordered
    SELECT * FROM a WHERE id % 3 > 0 ORDER BY f DESC NULLS LAST, id LIMIT 1 OFFSET 1 -- ordered
    SELECT id FROM a ORDER BY f, id OFFSET 11 -- ordered
    SELECT j, count(*) AS c FROM a GROUP BY j ORDER BY c DESC, j LIMIT 3 -- ordered
    SELECT s, id FROM a ORDER BY length(s) DESC, s NULLS FIRST, f DESC, id -- ordered
    SELECT a.id, b.id FROM a JOIN b ON a.k = b.k ORDER BY b.s, a.id DESC, b.id -- ordered
    SELECT count(*), sum(a.id * 2 - a.j), min(a.s), count(a.f) FROM a JOIN b ON a.n = b.n
    SELECT count(*), sum(a.id), max(a.f) FROM a JOIN b ON a.n = b.n AND b.id < 0 - a.n
    SELECT b.s, a.n, count(*), sum(a.f), max(a.id) FROM a JOIN b ON a.n = b.n AND a.n < b.id GROUP BY b.s, a.n
    SELECT c.s, sum(a.id) FROM a JOIN b ON a.n = b.n JOIN c ON b.n = c.n GROUP BY c.s
    SELECT a.s, count(b.id), count(b.s), count(*) FROM a LEFT JOIN b ON a.k = b.j AND b.id > a.n GROUP BY a.s
    SELECT id, unnest(make_array(k, j)) FROM a
    SELECT v, count(*) FROM a JOIN (VALUES (1), (7), (7)) t (v) ON a.k = t.v GROUP BY v
    SELECT value, a.id FROM generate_series(0, 20) LEFT JOIN a ON value = a.j
";

pub(super) const SHIPPED_FAULTS: &str = "
    SELECT count(*), sum(id) FROM a
    SELECT count(*), sum(x.id) FROM a x JOIN a y ON x.k = y.k JOIN a z ON y.j = z.j
    SELECT min(id), max(id), count(*) FROM a WHERE j > 3
    SELECT k FROM a INTERSECT SELECT k FROM b
    SELECT k, s FROM a INTERSECT ALL SELECT j, s FROM b
    SELECT k FROM a EXCEPT SELECT k FROM b
    SELECT j, s FROM a EXCEPT SELECT j, s FROM b
    SELECT k, s FROM a UNION SELECT j, s FROM b UNION SELECT 1, 'x'
    SELECT k FROM a UNION ALL SELECT count(*) FROM b UNION ALL SELECT n FROM c
    SELECT u.k, count(*) FROM (SELECT k FROM a UNION ALL SELECT j FROM b) u JOIN c ON u.k = c.k WHERE c.id < 5 GROUP BY u.k
    SELECT count(*) FROM (SELECT * FROM a LIMIT 10)
    SELECT count(*) FROM (SELECT * FROM a LIMIT 10 OFFSET 15)
    SELECT count(*) FROM (SELECT a.id FROM a JOIN b ON a.k = b.k LIMIT 5)
    SELECT count(*) FROM (SELECT DISTINCT j FROM a LIMIT 4)
    SELECT count(*) FROM ((SELECT id FROM a LIMIT 3) UNION ALL (SELECT id FROM b LIMIT 4))
    SELECT id FROM a WHERE j > (SELECT avg(j) FROM b)
    SELECT id, (SELECT max(s) FROM b), (SELECT k FROM c WHERE id = 50) FROM a
    SELECT j, count(*) FROM a GROUP BY j HAVING count(*) > (SELECT count(*) / 40 FROM b WHERE k > (SELECT min(k) FROM c))
    SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k) FROM a
    SELECT id FROM a WHERE f < (SELECT avg(f) FROM b WHERE b.j = a.j) AND id < 9
    SELECT a.id FROM a JOIN b ON a.k = b.k WHERE a.k IN (SELECT k FROM c GROUP BY k HAVING count(*) > 1)
    SELECT a.id, b.id FROM a JOIN b ON a.j = b.j WHERE a.id < 9 ORDER BY b.id, a.id LIMIT 4 -- ordered
    SELECT id FROM a ORDER BY id DESC LIMIT 2 -- ordered
    SELECT max(b.id) FROM a JOIN b ON a.k = b.k JOIN c ON c.j = b.j WHERE a.s = 'x'
";
