SELECT l_shipinstruct, count(*) AS items FROM lineitem
WHERE l_comment LIKE '%ironic%' AND upper(l_shipmode) <> 'AIR' AND length(l_comment) > 20
GROUP BY l_shipinstruct ORDER BY l_shipinstruct
