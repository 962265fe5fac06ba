SELECT l_partkey, l_suppkey, sum(l_quantity) AS quantity, count(*) AS items
FROM lineitem GROUP BY l_partkey, l_suppkey ORDER BY quantity DESC, l_partkey, l_suppkey LIMIT 10
