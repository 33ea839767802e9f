{# dbt's own snapshot, on a table that first gets the properties of the config. #}
{% materialization snapshot, adapter='inlay' %}
  {% set existing = load_cached_relation(this) %}
  {% if existing and existing.is_table %}
    {% do adapter.apply_table_config(existing, config) %}
  {% endif %}
  {{ return(materialization_snapshot_default()) }}
{% endmaterialization %}
