-- events.zip holds the folder that this script left. It has version 1 of a sequence table: the link to it,
-- its marks, fingerprints of several types, a deleted key, a truncate and a handover.
--
--   inlay /tmp/inlay-events -f events.sql
--   (cd /tmp/inlay-events && python3 -m zipfile -c "$OLDPWD/events.zip" *)
--
-- Never make the archive again with a later build. A later format gets an archive of its own.

CREATE TABLE events AS SELECT _op, _sequence, id, body,
  {at: TIMESTAMP '2026-01-02 03:04:05', share: 0.5e0, price: 1.25, tags: ['a'], sizes: MAP {'s': true}} AS more
FROM (VALUES ('t', 1, NULL, NULL), ('c', 2, 1, 'one'), ('c', 3, 2, 'two'), ('d', 4, 2, NULL)) v(_op, _sequence, id, body);
APPLY CHANGES INTO t FROM (FROM events WHERE _sequence < 3) KEYS (id);
ALTER TABLE t CREATE TAG early;
APPLY CHANGES INTO t FROM events;
