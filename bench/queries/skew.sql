SELECT o_orderstatus, count(*) AS items, sum(l_quantity) AS quantity
FROM lineitem JOIN orders ON o_orderkey = CASE WHEN l_linenumber < 3 THEN 1 ELSE l_orderkey END
GROUP BY o_orderstatus ORDER BY o_orderstatus
