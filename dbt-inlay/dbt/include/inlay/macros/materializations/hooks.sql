{# Replaces dbt's macro, which sends a COMMIT for a transaction that this adapter never begins. #}
{% macro run_hooks(hooks, inside_transaction=True) %}
  {% for hook in hooks if hook.transaction == inside_transaction %}
    {% set hook_sql = render(hook.sql) | trim %}
    {% if hook_sql %}
      {% call statement() %}{{ hook_sql }}{% endcall %}
    {% endif %}
  {% endfor %}
{% endmacro %}

{% macro inlay_before_build() %}
  {% do run_hooks(pre_hooks, inside_transaction=false) %}
  {% do run_hooks(pre_hooks, inside_transaction=true) %}
{% endmacro %}

{# Gives what a materialization returns. #}
{% macro inlay_after_build(relation) %}
  {% do persist_docs(relation, model) %}
  {% do run_hooks(post_hooks, inside_transaction=true) %}
  {% do adapter.commit() %}
  {% do run_hooks(post_hooks, inside_transaction=false) %}
  {{ return({'relations': [relation]}) }}
{% endmacro %}
