//! Sets the session's time zone, and shows results in it.

use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{LogicalPlan, ResetVariable, SetVariable, Statement};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Set};

use crate::Result;
use crate::plan::Planner;
use crate::semantics::time::{Zone, shown_in_zone};

const SETTING: &str = "datafusion.execution.time_zone";

/// DataFusion's plan of a statement, which here may be `SET TIME ZONE` or set something to a `$name`. A zone must exist.
pub(super) async fn plan_foreign(planner: &Planner, sql: &str) -> Result<LogicalPlan> {
    let state = &planner.state;
    let mut parsed = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
    if let parser::Statement::Statement(statement) = &mut parsed
        && let ast::Statement::Set(set) = &mut **statement
        && let Set::SetTimeZone {
            local: false,
            value,
        } = set
    {
        *set = Set::SingleAssignment {
            scope: None,
            hivevar: false,
            variable: ObjectName::from(vec![Ident::new("timezone")]),
            values: vec![value.clone()],
        };
    }
    if let parser::Statement::Statement(statement) = &mut parsed
        && let ast::Statement::Set(Set::SingleAssignment { values, .. }) = &mut **statement
        && let [ast::Expr::Value(given)] = &mut values[..]
        && let ast::Value::Placeholder(name) = &given.value
    {
        given.value = ast::Value::SingleQuotedString(planner.value_as_text(name)?);
    }
    Ok(match state.statement_to_plan(parsed).await? {
        LogicalPlan::Statement(Statement::SetVariable(SetVariable { variable, value }))
            if variable == SETTING =>
        {
            LogicalPlan::Statement(match value.to_lowercase().as_str() {
                "default" | "local" => Statement::ResetVariable(ResetVariable { variable }),
                _ => {
                    let value = Zone::named(&value)?.name().to_owned();
                    Statement::SetVariable(SetVariable { variable, value })
                }
            })
        }
        other => other,
    })
}

/// The same rows, whose instants are printed in the session's zone.
pub(super) fn shown(rows: DataFrame) -> Result<DataFrame> {
    let (state, plan) = rows.into_parts();
    let plan = match Zone::of_session(state.config_options())? {
        Some(zone) => shown_in_zone(plan, &zone)?,
        None => plan,
    };
    Ok(DataFrame::new(state, plan))
}
