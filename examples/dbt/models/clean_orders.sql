{{ config(materialized='view') }}

select order_id, city, lower(status) as status, amount, ordered_at, updated_at
from {{ ref('raw_orders') }}
