-- records.zip holds the folder that this script left. It has version 1 of three records: the path of
-- the catalog, the files that were added, and the cut-off of orphan removal.
--
--   inlay /tmp/inlay-records -f records.sql
--   (cd /tmp/inlay-records && python3 -m zipfile -c "$OLDPWD/records.zip" *)
--
-- Never make the archive again with a later build. A later format gets an archive of its own.

COPY (SELECT value AS id FROM range(3)) TO '/tmp/inlay-records/raw.parquet';
CREATE TABLE t (id BIGINT);
CALL system.add_files('t', '/tmp/inlay-records/raw.parquet');
UPDATE t SET id = 9 WHERE id = 0;
CALL system.expire_snapshots('t', now());

-- The second list of added files makes an orphan of the first.
COPY (SELECT 3 AS id) TO '/tmp/inlay-records/more.parquet';
CALL system.add_files('t', '/tmp/inlay-records/more.parquet');
CALL system.remove_orphan_files('t', now(), allow_recent => true);
