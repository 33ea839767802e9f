-- deferred.zip holds the folder that this script left. It has version 1 of two attachments: the record
-- of a splice, and the notes of a carrier.
--
--   inlay /tmp/inlay-deferred -f deferred.sql
--   (cd /tmp/inlay-deferred && python3 -m zipfile -c "$OLDPWD/deferred.zip" *)
--
-- Never make the archive again with a later build. A later format gets an archive of its own.

CREATE TABLE t TBLPROPERTIES ('format-version' = '3', 'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.5')
AS SELECT value AS id, 0 AS v FROM range(10) ORDER BY id;

-- Two splices in one commit leave one record.
BEGIN;
DELETE FROM t WHERE id = 1;
UPDATE t SET v = id - 3 WHERE id IN (3, 4);
COMMIT;

ALTER TABLE t SET TBLPROPERTIES ('inlay.rewrite' = 'auto');
UPDATE t SET v = 7 WHERE id IN (2, 8);
