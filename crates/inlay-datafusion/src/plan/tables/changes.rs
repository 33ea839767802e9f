//! The arguments of `table_changes`.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr};
use inlay_iceberg::feed::Feed;
use inlay_iceberg::{MAIN, Selector, Table};

use super::{Found, millis, selector};
use crate::error::Lift;
use crate::feed::ChangesTable;
use crate::plan::Planner;
use crate::plan::names::parts;
use crate::semantics::time::Zone;
use crate::{Result, syntax};

const USAGE: &str = "table_changes('table', from [, to] [, net => true])";

/// The last has no place in the order, and must be named.
const PARAMETERS: [&str; 4] = ["table", "from", "to", "net"];

impl Planner {
    pub(super) async fn table_changes(&self, arguments: &[FunctionArg]) -> Result<Found> {
        let [name, from, to, net] = by_parameter(arguments)?;
        let (Some(name), Some(from)) = (name, from) else {
            return plan_err!("{USAGE} needs a table and a start; NULL starts at the empty table");
        };
        let table = self.changed_table(name).await?;
        let from = self.end_of_range(&table, from).await?;
        let to = match to {
            None => Selector::Ref(MAIN.into()),
            Some(to) => self.end_of_range(&table, to).await?.ok_or_else(|| {
                plan_datafusion_err!("changes cannot end at NULL; without an end they go up to now")
            })?,
        };
        let is_net = match net {
            None => false,
            Some(net) => match self.constant(net.clone()).await? {
                ScalarValue::Boolean(Some(is_net)) => is_net,
                other => return plan_err!("net must be true or false, not {other}"),
            },
        };
        // The transaction is told of no read: commits after the end change nothing in the range.
        let feed = Feed::new(&table, from.as_ref(), &to, is_net).lift()?;
        Ok(Found {
            provider: Arc::new(ChangesTable(Arc::new(feed))),
            name: vec![table.name().name.clone()],
            is_plain: false,
        })
    }

    async fn changed_table(&self, name: &Expr) -> Result<Table> {
        let value = match name {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ScalarValue::Null,
            _ => self.constant(name.clone()).await?,
        };
        let Some(text) = value.try_as_str().flatten() else {
            return plan_err!("{USAGE} takes the table's name as a string, not {name}");
        };
        let written = syntax::name_in(text)?;
        if let Some((table, _, Some(_))) = self.resolve(&parts(&written)?)? {
            return plan_err!(
                "{USAGE} takes a table such as {table}, not {written}; give a branch or a tag as from or to"
            );
        }
        self.known_table(&written).await
    }

    /// `None` for NULL.
    async fn end_of_range(&self, table: &Table, end: &Expr) -> Result<Option<Selector>> {
        let value = self.constant(end.clone()).await?;
        let zone = Zone::of_session(self.state.config_options())?;
        let time = || millis(&value, zone.as_ref()).map(Selector::Time);
        let is_time = matches!(
            value.data_type(),
            DataType::Timestamp(..) | DataType::Date32 | DataType::Date64
        );
        Ok(Some(match selector(table, &value) {
            _ if value.is_null() => return Ok(None),
            // Text that names no branch or tag may spell a time.
            Some(Selector::Ref(name)) if !table.refs().contains_key(&name) => {
                time().unwrap_or(Selector::Ref(name))
            }
            Some(version) => version,
            None if is_time => time()?,
            None => {
                return plan_err!(
                    "changes start and end at a snapshot id, a tag, a branch or a timestamp, not {end}"
                );
            }
        }))
    }
}

/// The argument for each of the [`PARAMETERS`].
fn by_parameter(arguments: &[FunctionArg]) -> Result<[Option<&Expr>; 4]> {
    let mut given = [None; 4];
    for (place, argument) in arguments.iter().enumerate() {
        let named = |name: &str| (PARAMETERS.iter()).position(|own| own.eq_ignore_ascii_case(name));
        let (parameter, value) = match argument {
            FunctionArg::Named {
                name,
                arg: FunctionArgExpr::Expr(value),
                ..
            } => (named(&name.value), Some(value)),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            })) => (named(&left.to_string()), Some(&**right)),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                (Some(place).filter(|&place| place < 3), Some(value))
            }
            _ => (None, None),
        };
        match parameter.filter(|&parameter| given[parameter].is_none()) {
            Some(parameter) => given[parameter] = value,
            None => return plan_err!("{USAGE} has no place for the argument {argument}"),
        }
    }
    Ok(given)
}
