SELECT nth, count(*) AS orders, max(spent) AS most FROM (
  SELECT row_number() OVER by_date AS nth, sum(o_totalprice) OVER by_date AS spent
  FROM orders WINDOW by_date AS (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey)
) GROUP BY nth ORDER BY nth
