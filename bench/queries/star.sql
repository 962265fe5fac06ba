SELECT n_name, p_mfgr, sum(l_extendedprice * l_discount) AS rebate
FROM lineitem JOIN part ON l_partkey = p_partkey JOIN supplier ON l_suppkey = s_suppkey
JOIN nation ON s_nationkey = n_nationkey
WHERE p_size < 26 AND s_acctbal > 0
GROUP BY n_name, p_mfgr ORDER BY n_name, p_mfgr
