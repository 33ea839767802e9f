{% materialization view, adapter='inlay' %}
  {% set relation = this.incorporate(type='view') %}
  {% set existing = load_cached_relation(relation) %}
  {% do inlay_before_build() %}
  {% set create_sql = get_create_view_as_sql(relation, sql) %}
  {% if existing and not existing.is_view %}
    {# A table has to be dropped first, so it stays until the query is known to be valid. #}
    {% do inlay_create_temporary_view(make_temp_relation(relation), sql) %}
    {% do adapter.drop_relation(existing) %}
  {% endif %}
  {% call statement('main') %}{{ create_sql }}{% endcall %}
  {{ return(inlay_after_build(relation)) }}
{% endmaterialization %}

{% macro inlay_create_temporary_view(relation, sql) %}
  {% call statement('create_temporary_view') %}
    {{ config.get('sql_header') or '' }}
    create or replace temporary view {{ relation }} as
    {{ sql }}
  {% endcall %}
{% endmacro %}
