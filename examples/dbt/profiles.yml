shop:
  target: dev
  outputs:
    dev:
      type: inlay
      warehouse: warehouse
      schema: shop
      threads: 2
