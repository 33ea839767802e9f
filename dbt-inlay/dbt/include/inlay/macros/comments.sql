{# persist_docs: descriptions become the comments of tables, views and columns. #}

{% macro inlay__persist_docs(relation, model, for_relation, for_columns) %}
  {% do dbt.default__persist_docs(relation, model, for_relation, for_columns and not relation.is_view) %}
{% endmacro %}

{% macro inlay__alter_relation_comment(relation, comment) -%}
  comment on {{ relation.type }} {{ relation }} is {{ adapter.literal(comment) }}
{%- endmacro %}

{% macro inlay__alter_column_comment(relation, columns) -%}
  {% set comments = inlay_column_comments(columns) %}
  {% for column in adapter.get_columns_in_relation(relation) if comments.get(column.name | lower) %}
    comment on column {{ relation }}.{{ column.quoted }} is {{ comments[column.name | lower] }};
  {% endfor %}
{%- endmacro %}

{# The columns of a view get their comments only as it is created. #}
{% macro inlay_view_columns(relation, sql) -%}
  {% if model.config.materialized == 'view' and config.persist_column_docs() and model.columns -%}
    {% set names = get_column_schema_from_query(sql, config.get('sql_header')) | map(attribute='name') | list %}
    {%- set comments = inlay_column_comments(validate_doc_columns(relation, model.columns, names)) -%}
    ({% for name in names -%}
      {{ adapter.quote(name) }}
      {%- if comments.get(name | lower) %} comment {{ comments[name | lower] }}{% endif %}
      {{- ', ' if not loop.last }}
    {%- endfor %})
  {%- endif %}
{%- endmacro %}

{# Descriptions as literals, by the column's name in lower case. #}
{% macro inlay_column_comments(columns) %}
  {% set comments = {} %}
  {% for name, column in columns.items() if column.description %}
    {% do comments.update({name | lower: adapter.literal(column.description)}) %}
  {% endfor %}
  {{ return(comments) }}
{% endmacro %}
