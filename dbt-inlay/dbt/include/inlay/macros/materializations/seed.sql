{# One statement replaces the table. Its values travel as parameters, a list for each column. #}
{% materialization seed, adapter='inlay' %}
  {% set relation = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(relation) %}
  {% if existing and not existing.is_table %}
    {% do exceptions.relation_wrong_type(existing, 'table') %}
  {% endif %}
  {% set rows = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=rows) %}
  {% set types = config.get('column_types') or {} %}

  {% set create_sql %}
    create or replace table {{ relation }} (
      {%- for name in rows.column_names %}
      {{ adapter.quote_seed_column(name, config.get('quote_columns')) }}
      {{- ' ' ~ (types.get(name) or adapter.convert_type(rows, loop.index0)) }}{{ ',' if not loop.last }}
      {%- endfor %}
    )
    {{ adapter.table_clauses(config) }}
    as select
      {%- for name in rows.column_names %}
      unnest(cast(${{ loop.index }} as array<string>)) as {{ adapter.quote(name) }}{{ ',' if not loop.last }}
      {%- endfor %}
  {% endset %}

  {% do inlay_before_build() %}
  {% do write(create_sql) %}
  {% do store_result('main', response=adapter.load_seed(create_sql, rows)) %}
  {{ return(inlay_after_build(relation)) }}
{% endmaterialization %}
