SELECT count(*) AS comments, max(uses) AS most, sum(uses) AS items
FROM (SELECT l_comment, count(*) AS uses FROM lineitem GROUP BY l_comment) AS used
