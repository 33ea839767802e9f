{{ config(materialized='table') }}

select city, count(*) as orders, sum(amount) as amount
from {{ ref('orders') }}
where status <> 'cancelled'
group by city
order by city
