name: dbt_inlay
version: 0.1.0
config-version: 2
macro-paths: [macros]
