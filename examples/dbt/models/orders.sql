{{ config(
    materialized='incremental',
    unique_key='order_id',
    partition_by=['months(ordered_at)'],
    table_properties={'write.parquet.page-row-limit': 5000},
) }}

select * from {{ ref('clean_orders') }}
{% if is_incremental() %}
where updated_at > (select max(updated_at) from {{ this }})
{% endif %}
