snapshots:
  - name: order_history
    relation: ref('clean_orders')
    config:
      unique_key: order_id
      strategy: timestamp
      updated_at: updated_at
      hard_deletes: invalidate
