{# The incremental strategies for which dbt's SQL does not serve. #}

{% macro inlay__get_incremental_insert_overwrite_sql(arg_dict) %}
  {% set columns = arg_dict.dest_columns | map(attribute='quoted') | join(', ') %}
  insert overwrite {{ arg_dict.target_relation }} ({{ columns }})
  select {{ columns }} from {{ arg_dict.temp_relation }}
{% endmacro %}

{# Replaces the rows of the batch's period, whatever the partitioning. #}
{% macro inlay__get_incremental_microbatch_sql(arg_dict) %}
  {% set columns = arg_dict.dest_columns | map(attribute='quoted') | join(', ') %}
  {% set time = config.get('event_time') %}
  {% set period -%}
    {{ time }} >= '{{ model.batch.event_time_start }}' and {{ time }} < '{{ model.batch.event_time_end }}'
  {%- endset %}
  insert into {{ arg_dict.target_relation }} ({{ columns }})
  replace where {{ period }}
  select {{ columns }} from {{ arg_dict.temp_relation }}
{% endmacro %}
