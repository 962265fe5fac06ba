SELECT o_orderpriority, count(DISTINCT o_custkey) AS customers, count(DISTINCT o_clerk) AS clerks
FROM orders GROUP BY o_orderpriority ORDER BY o_orderpriority
