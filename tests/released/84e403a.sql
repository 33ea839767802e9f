-- Commit 84e403a ran this script once, and 84e403a.zip holds the folder that it left:
--
--   inlay /tmp/inlay-84e403a -f 84e403a.sql
--   (cd /tmp/inlay-84e403a && python3 -m zipfile -c "$OLDPWD/84e403a.zip" *)
--
-- Never make the archive again with a later build. A later format gets an archive of its own.

CREATE SCHEMA shop;

-- Four partitions of 100 rows, in pages of 20. The codes are scattered, so bounds do not find one.
CREATE TABLE shop.orders (
  id BIGINT NOT NULL,
  code STRING NOT NULL,
  region STRING,
  placed TIMESTAMP,
  amount DECIMAL(9, 2),
  address STRUCT<city STRING, zip INT>,
  items ARRAY<STRUCT<sku STRING, quantity INT>>,
  notes MAP<STRING, INT>
) PARTITIONED BY (region, days(placed)) TBLPROPERTIES ('write.parquet.page-row-limit' = '20');

INSERT INTO shop.orders
SELECT
  value,
  'c' || (1000 + value * 149 % 401),
  CASE WHEN value < 200 THEN 'north' ELSE 'south' END,
  CASE WHEN value % 200 < 100 THEN TIMESTAMP '2024-03-01 09:30:00' ELSE TIMESTAMP '2024-03-02 18:00:00' END,
  value * 1.25,
  CASE WHEN value % 10 <> 9 THEN {city: 'city ' || (value % 7), zip: 10000 + value} END,
  [{sku: 'a', quantity: value % 3}, {sku: 'b', quantity: 1}],
  MAP {'priority': value % 5}
FROM range(400) ORDER BY value;

CREATE INDEX by_code ON shop.orders (code);
ALTER TABLE shop.orders CREATE TAG loaded;

-- Two splices, each of which leaves a layer: one shifts the rows of a file, and one changes a key.
DELETE FROM shop.orders WHERE id IN (3, 4);
UPDATE shop.orders SET code = 'c1200x', address.city = 'Oslo' WHERE id = 50;

ALTER TABLE shop.orders CREATE BRANCH audit;
UPDATE shop.orders.branch_audit SET amount = 0 WHERE id = 250;

-- The earlier layers have been merged by now. This one stays on top, with both kinds of positions.
MERGE INTO shop.orders o USING (VALUES (103), (150)) AS s (id) ON o.id = s.id
WHEN MATCHED AND s.id = 103 THEN DELETE
WHEN MATCHED THEN UPDATE SET code = 'c1300x', amount = 999.99;

CREATE VIEW shop.totals (region, orders, amount) AS
SELECT region, count(*), sum(amount) FROM shop.orders GROUP BY region;

-- Every primitive type, with an index on each one that can be a key, since each has its own hash.
CREATE TABLE every_type (
  id INT NOT NULL, flag BOOLEAN, big BIGINT, single FLOAT, wide DOUBLE, price DECIMAL(20, 3), day DATE,
  clock TIME, moment TIMESTAMP, instant TIMESTAMPTZ, label STRING, token UUID, bytes BINARY, pair BINARY(2)
);

INSERT INTO every_type VALUES
  (1, false, -9000000000, -1.5, -2.25, -12345678901234567.891, DATE '1969-12-31', TIME '00:00:01',
   TIMESTAMP '1969-12-31 23:59:59.999999', TIMESTAMPTZ '1969-12-31 23:00:00+00:00', '',
   '00000000-0000-4000-8000-000000000001', X'00', X'0001'),
  (2, true, 9000000000, 1.5, 2.25, 0.001, DATE '2024-02-29', TIME '12:34:56.789012',
   TIMESTAMP '2024-02-29 12:34:56.789012', TIMESTAMPTZ '2024-02-29 12:00:00+02:00', 'Zürich',
   'f79c3e09-677c-4bbd-a479-3f349cb785e7', X'cafe00', X'beef');
INSERT INTO every_type (id) VALUES (3);

CREATE INDEX ON every_type (id, flag);
CREATE INDEX ON every_type (big);
CREATE INDEX ON every_type (price);
CREATE INDEX ON every_type (day, clock);
CREATE INDEX ON every_type (moment, instant);
CREATE INDEX ON every_type (token, label);
CREATE INDEX ON every_type (bytes, pair);

-- Format 1, with a file that is older than the schema and the partitioning.
CREATE TABLE evolved (id INT, name STRING, dropped INT) TBLPROPERTIES ('format-version' = '1');
INSERT INTO evolved VALUES (1, 'one', 10), (2, 'two', 20);
ALTER TABLE evolved RENAME COLUMN name TO label;
ALTER TABLE evolved DROP COLUMN dropped;
ALTER TABLE evolved ALTER COLUMN id TYPE BIGINT;
ALTER TABLE evolved ADD COLUMN score DOUBLE;
ALTER TABLE evolved ADD PARTITION FIELD bucket(4, id);
INSERT INTO evolved VALUES (3, 'three', 0.5);
