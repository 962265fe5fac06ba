SELECT l_shipmode, count(DISTINCT l_partkey) AS parts FROM lineitem GROUP BY l_shipmode ORDER BY l_shipmode
