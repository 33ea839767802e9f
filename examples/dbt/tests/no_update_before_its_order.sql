select * from {{ ref('orders') }} where updated_at < ordered_at
