-- A tour of Inlay. Run it with: cargo run -- -f examples/tour.sql
-- After each write, the shell reports how many Parquet pages it had to encode again.

-- 1. Load half a million orders into an Iceberg table.
CREATE TABLE orders AS
SELECT
  value AS order_id,
  value * 7919 % 50000 AS customer_id,
  concat(value % 200 + 1, ' Mill Lane') AS address,
  CASE value % 4 WHEN 0 THEN 'Lisbon' WHEN 1 THEN 'Oslo' WHEN 2 THEN 'Kyoto' ELSE 'Quito' END AS city,
  CAST(value * 31 % 20000 * 0.01 + 5 AS DECIMAL(10, 2)) AS total,
  CASE WHEN value <= 490000 THEN 'delivered' ELSE 'placed' END AS status
FROM range(1, 500001)
ORDER BY order_id;

SELECT order_id, address, city, total, status FROM orders WHERE order_id = 271828;

-- 2. Correct one address. One page is encoded; all the others are copied as they are.
UPDATE orders SET address = '12 Harbour Street' WHERE order_id = 271828;

SELECT order_id, address, city, total, status FROM orders WHERE order_id = 271828;

-- 3. Merge a batch of whole rows: 2,000 orders that have shipped, and 500 new ones.
--    SET * assigns every column, yet only the pages in which a value differs are rewritten.
MERGE INTO orders
USING (
  SELECT order_id, customer_id, address, city, total, 'shipped' AS status
  FROM orders WHERE order_id BETWEEN 490001 AND 492000
  UNION ALL
  SELECT value, value % 50000, '3 Station Road', 'Oslo', 19.90, 'placed'
  FROM range(500001, 500501)
) AS batch
ON orders.order_id = batch.order_id
WHEN MATCHED THEN UPDATE SET *
WHEN NOT MATCHED THEN INSERT *;

SELECT status, count(*) AS orders FROM orders GROUP BY status ORDER BY status;
