{# Creates, describes and drops tables and views. #}

{% macro inlay__create_table_as(temporary, relation, sql) -%}
  {{ config.get('sql_header') or '' }}
  {% if temporary -%}
    create or replace temporary table {{ relation.include(database=false, schema=false) }}
  {%- else -%}
    create or replace table {{ relation }}
    {% if inlay_has_contract() -%}
      {{ get_assert_columns_equivalent(sql) }}
      {{ get_table_columns_and_constraints() }}
      {%- set sql = get_select_subquery(sql) %}
    {%- endif %}
    {{ adapter.table_clauses(config) }}
  {%- endif %}
  as
  {{ sql }}
{% endmacro %}

{% macro inlay__create_view_as(relation, sql) -%}
  {{ config.get('sql_header') or '' }}
  {% if inlay_has_contract() %}{{ get_assert_columns_equivalent(sql) }}{% endif %}
  create or replace view {{ relation }} {{ inlay_view_columns(relation, sql) }}
  {#- `dbt clone` makes views with the config of tables. #}
  {{ adapter.table_clauses(config) if config.get('materialized') == 'view' }}
  as
  {{ sql }}
{% endmacro %}

{% macro inlay_has_contract() %}
  {{ return(config.get('contract') and config.get('contract').enforced) }}
{% endmacro %}

{# A temporary table is in no schema of the catalog. It ends with the model's connection. #}
{% macro inlay__make_temp_relation(base_relation, suffix) %}
  {% set path = {'database': none, 'schema': none, 'identifier': base_relation.identifier ~ suffix} %}
  {{ return(base_relation.incorporate(path=path)) }}
{% endmacro %}

{% macro inlay__get_columns_in_relation(relation) %}
  {{ return(adapter.describe(relation)) }}
{% endmacro %}

{# No CASCADE: a view finds its tables by name, so it works again once they are rebuilt. #}
{% macro inlay__drop_table(relation) -%}
  drop table if exists {{ relation.render() }}
{%- endmacro %}

{% macro inlay__drop_view(relation) -%}
  drop view if exists {{ relation.render() }}
{%- endmacro %}

{% macro inlay__rename_relation(from_relation, to_relation) %}
  {% do run_query(
    'alter ' ~ (from_relation.type or 'table') ~ ' ' ~ from_relation.render()
    ~ ' rename to ' ~ to_relation.render()
  ) %}
{% endmacro %}

{% macro inlay__alter_column_type(relation, column_name, new_column_type) %}
  {% call statement('alter_column_type') %}
    alter table {{ relation }} alter column {{ adapter.quote(column_name) }} type {{ new_column_type }}
  {% endcall %}
{% endmacro %}

{% macro inlay__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% if add_columns %}
    {% call statement('add_columns') %}
      alter table {{ relation }} add columns (
        {%- for column in add_columns %}{{ column.quoted }} {{ column.data_type }}{{ ', ' if not loop.last }}{% endfor -%}
      )
    {% endcall %}
  {% endif %}
  {% if remove_columns %}
    {% call statement('drop_columns') %}
      alter table {{ relation }} drop columns ({{ remove_columns | map(attribute='quoted') | join(', ') }})
    {% endcall %}
  {% endif %}
{% endmacro %}
