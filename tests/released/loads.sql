-- loads.zip holds the folder that this script left. It has version 1 of the record of loaded files, in two parts.
--
--   inlay /tmp/inlay-loads -f loads.sql
--   (cd /tmp/inlay-loads && python3 -m zipfile -c "$OLDPWD/loads.zip" *)
--
-- Never make the archive again with a later build. A later format gets an archive of its own.

CREATE TABLE t (id BIGINT);
COPY (SELECT 1 AS id) TO '/tmp/inlay-loads/landing/1.csv';
COPY (SELECT 2 AS id) TO '/tmp/inlay-loads/landing/2.csv';
COPY t FROM '/tmp/inlay-loads/landing/' (new_files_only true);
ALTER TABLE t CREATE BRANCH earlier;

COPY (SELECT 3 AS id) TO '/tmp/inlay-loads/landing/3.csv';
COPY t FROM '/tmp/inlay-loads/landing/' (new_files_only true);
