SELECT l_returnflag, count(*) AS items, sum(l_quantity) AS quantity
FROM lineitem
WHERE l_discount > 0.05
GROUP BY l_returnflag
ORDER BY l_returnflag
