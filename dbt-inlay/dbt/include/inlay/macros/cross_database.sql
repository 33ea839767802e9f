{# The cross-database macros whose default is missing, or is wrong in Inlay. #}

{% macro inlay__current_timestamp() -%}
  now()
{%- endmacro %}

{% macro inlay__snapshot_string_as_time(timestamp) -%}
  cast({{ adapter.literal(timestamp | string) }} as timestamp)
{%- endmacro %}

{% macro inlay__safe_cast(field, type) -%}
  try_cast({{ field }} as {{ type }})
{%- endmacro %}

{# date_spine passes `row_number() - 1`, which is a decimal. #}
{% macro inlay__dateadd(datepart, interval, from_date_or_timestamp) -%}
  date_add({{ datepart }}, cast({{ interval }} as bigint), {{ from_date_or_timestamp }})
{%- endmacro %}

{# dbt counts the Sundays in between, where Inlay's weeks are the days divided by 7. #}
{% macro inlay__datediff(first_date, second_date, datepart) -%}
  {% if datepart | lower == 'week' -%}
    date_diff(
      'week',
      date_trunc('week', date_add('day', 1, {{ first_date }})),
      date_trunc('week', date_add('day', 1, {{ second_date }}))
    )
  {%- else -%}
    date_diff({{ datepart }}, {{ first_date }}, {{ second_date }})
  {%- endif %}
{%- endmacro %}

{% macro inlay__listagg(measure, delimiter_text, order_by_clause, limit_num) -%}
  {% if limit_num -%}
    array_to_string(
      slice(
        array_agg({{ measure }} {{ order_by_clause or '' }}) filter (where {{ measure }} is not null),
        1,
        {{ limit_num }}
      ),
      {{ delimiter_text }}
    )
  {%- else -%}
    {{ dbt.default__listagg(measure, delimiter_text, order_by_clause, none) }}
  {%- endif %}
{%- endmacro %}

{# The default gives doubles. #}
{% macro inlay__generate_series(upper_bound) -%}
  select value as generated_number from generate_series(1, {{ upper_bound }})
{%- endmacro %}

{# The default hides the comparison in a CASE, by which a MERGE can skip no file. #}
{% macro inlay__equals(expr1, expr2) -%}
  {% if adapter.behavior.enable_truthy_nulls_equals_macro.no_warn -%}
    (({{ expr1 }}) is not distinct from ({{ expr2 }}))
  {%- else -%}
    ({{ expr1 }} = {{ expr2 }})
  {%- endif %}
{%- endmacro %}
