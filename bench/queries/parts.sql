SELECT count(*) AS parts, max(items) AS most, sum(items) AS items
FROM (SELECT l_partkey, count(*) AS items FROM lineitem GROUP BY l_partkey) AS sold
