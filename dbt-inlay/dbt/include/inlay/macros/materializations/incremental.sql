{% materialization incremental, adapter='inlay' %}
  {% set relation = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(relation) %}
  {% set strategy = adapter.incremental_strategy(config) %}
  {% set strategy_macro = adapter.get_incremental_strategy_macro(context, strategy) %}
  {% do inlay_before_build() %}
  {% if not existing or not existing.is_table or should_full_refresh() %}
    {% do inlay_replace_table(relation, sql) %}
  {% else %}
    {% do adapter.apply_table_config(relation, config) %}
    {% do inlay_write_increment(relation, sql, strategy, strategy_macro) %}
  {% endif %}
  {{ return(inlay_after_build(relation)) }}
{% endmaterialization %}

{% macro inlay_write_increment(relation, sql, strategy, strategy_macro) %}
  {% set on_schema_change = config.get('on_schema_change') or 'ignore' %}
  {% set staged = make_temp_relation(relation) %}
  {% if inlay_has_contract() %}{% do get_assert_columns_equivalent(sql) %}{% endif %}

  {% if strategy in ('append', 'merge', 'insert_overwrite', 'microbatch') %}
    {# One statement reads the query itself, so the rows are written once, and workers can help. #}
    {% set source = '(\n' ~ sql ~ '\n)' %}
    {% if on_schema_change != 'ignore' %}
      {% do inlay_create_temporary_view(staged, sql) %}
    {% elif config.get('sql_header') and strategy != 'merge' %}
      {# dbt's MERGE has the header in it. #}
      {% do run_query(config.get('sql_header') ~ '\nselect 1') %}
    {% endif %}
  {% else %}
    {# A strategy of several statements must see the same rows in each. #}
    {% set source = staged %}
    {% do run_query(get_create_table_as_sql(true, staged, sql)) %}
  {% endif %}

  {% set columns = process_schema_changes(on_schema_change, staged, relation)
                   or adapter.get_columns_in_relation(relation) %}
  {% set write_sql = strategy_macro({
    'target_relation': relation,
    'temp_relation': source,
    'unique_key': config.get('unique_key'),
    'dest_columns': columns,
    'incremental_predicates': config.get('predicates') or config.get('incremental_predicates'),
  }) %}

  {% if source is not string %}{% do run_query('begin') %}{% endif %}
  {% call statement('main') %}{{ write_sql }}{% endcall %}
  {% if source is not string %}{% do adapter.commit() %}{% endif %}

  {% if on_schema_change == 'sync_all_columns' %}
    {% set gone = inlay_columns_missing_from(columns, adapter.get_columns_in_relation(relation)) %}
    {% do alter_relation_add_remove_columns(relation, none, gone) %}
  {% endif %}
{% endmacro %}

{# Adds and widens columns. They are dropped only after the write, so a failed run loses nothing. #}
{% macro inlay__sync_column_schemas(on_schema_change, target_relation, changes) %}
  {% if on_schema_change == 'sync_all_columns' %}
    {% for change in changes.new_target_types %}
      {% do alter_column_type(target_relation, change.column_name, change.new_type) %}
    {% endfor %}
  {% endif %}
  {% set added = inlay_columns_missing_from(changes.target_columns, changes.source_columns) %}
  {% do alter_relation_add_remove_columns(target_relation, added, none) %}
{% endmacro %}

{# Names that differ only in case are one column. #}
{% macro inlay_columns_missing_from(present, columns) %}
  {% set names = present | map(attribute='name') | map('lower') | list %}
  {% set missing = [] %}
  {% for column in columns if column.name | lower not in names %}
    {% do missing.append(column) %}
  {% endfor %}
  {{ return(missing) }}
{% endmacro %}
