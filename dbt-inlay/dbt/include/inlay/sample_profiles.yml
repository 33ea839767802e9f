default:
  target: dev
  outputs:
    dev:
      type: inlay
      warehouse: warehouse
      schema: dev
      threads: 2
