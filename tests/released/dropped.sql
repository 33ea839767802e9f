-- dropped.zip holds the folder that this script left. It has version 1 of the note of a drop.
--
--   inlay /tmp/inlay-dropped -f dropped.sql
--   (cd /tmp/inlay-dropped && python3 -m zipfile -c "$OLDPWD/dropped.zip" *)
--
-- Never make the archive again with a later build. A later format gets an archive of its own.

CREATE TABLE t AS SELECT 1 AS id;
DROP TABLE t;
