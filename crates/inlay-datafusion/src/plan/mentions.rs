//! The first walk over a statement: what has to be loaded before its names can be resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, ObjectName, Query, TableFactor, TableVersion, Visit, Visitor,
};

use super::files::READERS;
use super::locals::macro_name;
use crate::scan::lineage::LINEAGE;
use crate::scan::provider::{FILE, POSITION};

pub(super) const ICEBERG_SCAN: &str = "iceberg_scan";
pub(super) const TABLE_CHANGES: &str = "table_changes";

/// The table functions that read Iceberg tables.
pub(super) const OF_TABLES: [&str; 2] = [ICEBERG_SCAN, TABLE_CHANGES];

#[derive(Debug, Default)]
pub(super) struct Mentions {
    /// By [`Mention::key`]. Some may turn out to be tables of a WITH.
    pub(super) tables: BTreeMap<String, Mention>,
    /// Whether `_file` or `_pos` is used. Tables only have them then.
    pub(super) hidden_columns: bool,
    /// The names of the fields of struct literals.
    pub(super) fields: BTreeSet<String>,
    /// The names of the functions that are called, in lower case. Some may be macros.
    pub(super) calls: BTreeSet<String>,
    /// For each query that the walk is in, the tables of its WITH and how many of them it has passed.
    pub(super) withs: Vec<(Vec<String>, usize)>,
}

/// Something in a FROM clause that Inlay loads: a name, or a call of one of its table functions.
#[derive(Debug)]
pub(super) struct Mention {
    pub(super) name: ObjectName,
    pub(super) arguments: Option<Vec<FunctionArg>>,
    pub(super) version: Option<TableVersion>,
}

impl Mention {
    pub(super) fn of(factor: &TableFactor) -> Option<Self> {
        let TableFactor::Table {
            name,
            args,
            version,
            ..
        } = factor
        else {
            return None;
        };
        let is_called = |own: &str| name.to_string().eq_ignore_ascii_case(own);
        (args.is_none()
            || OF_TABLES.into_iter().any(is_called)
            || READERS.iter().any(|(own, _)| is_called(own)))
        .then(|| Self {
            name: name.clone(),
            arguments: args.as_ref().map(|args| args.args.clone()),
            version: version.clone(),
        })
    }

    /// Whether it calls a function that the embedder has registered under the same name.
    pub(super) fn is_foreign(&self, state: &SessionState) -> bool {
        let name = self.name.to_string().to_lowercase();
        self.arguments.is_some()
            && name != ICEBERG_SCAN
            && state.table_functions().contains_key(&name)
    }

    pub(super) fn key(&self) -> String {
        let arguments = self
            .arguments
            .iter()
            .flatten()
            .map(|argument| format!("({argument})"));
        let version = self.version.as_ref().map(ToString::to_string);
        format!(
            "{}{} {}",
            self.name,
            arguments.collect::<String>(),
            version.unwrap_or_default()
        )
    }
}

pub(super) fn table_named(name: ObjectName) -> TableFactor {
    TableFactor::Table {
        name,
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

impl Mentions {
    pub(super) fn of(mut self, part: &impl Visit) -> Self {
        let ControlFlow::Continue(()) = part.visit(&mut self);
        self
    }

    /// Adds those of the values in a list of assignments.
    pub(super) fn of_assigned<T>(self, assignments: &[(T, Expr)]) -> Self {
        (assignments.iter()).fold(self, |mentions, (_, value)| mentions.of(value))
    }

    /// Whether it certainly means a table of a WITH, so that the catalog need not be asked.
    fn is_of_with(&self, mention: &Mention) -> bool {
        let mut defined =
            (self.withs.iter()).flat_map(|(names, passed)| names.iter().take(*passed));
        let is_plain = mention.arguments.is_none() && mention.version.is_none();
        matches!(&mention.name.0[..], [only] if is_plain && only.as_ident().is_some_and(|name| {
            name.quote_style != Some('\'') && defined.any(|own| *own == name.value)
        }))
    }
}

impl Visitor for Mentions {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        let names = tables.map(|table| table.alias.name.value.clone());
        self.withs.push((names.collect(), 0));
        ControlFlow::Continue(())
    }

    /// The first queries within a query are those of its WITH.
    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Infallible> {
        self.withs.pop();
        if let Some((_, passed)) = self.withs.last_mut() {
            *passed += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
        let mention = Mention::of(factor).filter(|mention| !self.is_of_with(mention));
        self.tables
            .extend(mention.map(|mention| (mention.key(), mention)));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        let column = match expr {
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(parts) => parts.last(),
            Expr::Function(call) => {
                self.calls.extend(macro_name(call));
                None
            }
            Expr::Dictionary(fields) => {
                self.fields
                    .extend(fields.iter().map(|field| field.key.value.clone()));
                None
            }
            _ => None,
        };
        self.hidden_columns |= column.is_some_and(|name| {
            [FILE, POSITION]
                .iter()
                .chain(&LINEAGE)
                .any(|hidden| name.value.eq_ignore_ascii_case(hidden))
        });
        ControlFlow::Continue(())
    }
}
