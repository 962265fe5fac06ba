SELECT count(*) AS pairs
FROM lineitem JOIN part ON (l_partkey + p_partkey) % 1000 < l_linenumber
