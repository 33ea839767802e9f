{% materialization table, adapter='inlay' %}
  {% set relation = this.incorporate(type='table') %}
  {% do inlay_before_build() %}
  {% do inlay_replace_table(relation, sql) %}
  {{ return(inlay_after_build(relation)) }}
{% endmaterialization %}

{% macro inlay_replace_table(relation, sql) %}
  {% set existing = load_cached_relation(relation) %}
  {% if existing and not existing.is_table %}
    {# A view has to be dropped first, so it stays until the query has succeeded. #}
    {% set staged = make_temp_relation(relation) %}
    {% do run_query(get_create_table_as_sql(true, staged, sql)) %}
    {% set sql = 'select * from ' ~ staged %}
  {% endif %}
  {% set create_sql = get_create_table_as_sql(false, relation, sql) %}
  {% if existing and not existing.is_table %}
    {% do adapter.drop_relation(existing) %}
  {% endif %}
  {% call statement('main') %}{{ create_sql }}{% endcall %}
{% endmacro %}
