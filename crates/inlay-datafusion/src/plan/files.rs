//! Plans the reading of files: `FROM 'path'`, `read_file` and COPY FROM.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::plan_err;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Ident, ObjectName};
use inlay_text::{Target, TextFormat};

use super::Planner;
use super::create::places_of;
use super::tables::Found;
use crate::Result;
use crate::files::{self, Format, Opened, Options};
use crate::scan::provider::IcebergTable;
use crate::syntax::ast::FileOptions;
use crate::syntax::operation::Operation;
use crate::write::lower::Write;

const DEBEZIUM: &str = "read_debezium";

/// The table functions that read files, each with its format unless the file tells.
pub(super) const READERS: [(&str, Option<Format>); 6] = [
    ("read_file", None),
    ("read_csv", Some(Format::Text(TextFormat::Csv))),
    ("read_json", Some(Format::Text(TextFormat::Json))),
    ("read_parquet", Some(Format::Parquet)),
    ("read_avro", Some(Format::Avro)),
    (DEBEZIUM, None),
];

impl Planner {
    pub(super) async fn file(&self, path: &str, mut options: Options) -> Result<Found> {
        options.text.batch_of =
            (self.reads_batch).then(|| self.target_columns.clone().unwrap_or_default());
        Ok(found(path, self.open(path, options, None).await?.table))
    }

    /// A planner for the rows that go to this table.
    pub(super) fn writing_to(&self, table: &IcebergTable) -> Self {
        Self {
            target_columns: Some(table.columns.fields().clone()),
            ..self.clone()
        }
    }

    async fn read_debezium(&self, path: &str, options: &[(String, String)]) -> Result<Found> {
        files::connect(&self.state, self.transaction.warehouse(), path).await?;
        let target = self.target_columns.as_ref();
        let table = files::debezium::open(&self.state, path, options, target).await?;
        Ok(found(path, table))
    }

    /// One of the [`READERS`].
    pub(super) async fn read_file(
        &self,
        function: &str,
        format: Option<Format>,
        arguments: &[FunctionArg],
    ) -> Result<Found> {
        let (mut paths, mut options) = (Vec::new(), Vec::new());
        for argument in arguments {
            let (name, value) = match argument {
                FunctionArg::Named {
                    name,
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => (Some(name.value.clone()), value),
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp {
                    left,
                    op: ast::BinaryOperator::Eq,
                    right,
                })) => (Some(left.to_string()), &**right),
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (None, value),
                other => return plan_err!("{function} has no place for the argument {other}"),
            };
            match (name, self.constant(value.clone()).await?) {
                (_, value) if value.is_null() => {
                    return plan_err!("an argument of {function} cannot be NULL");
                }
                (Some(name), value) => options.push((name, value.to_string())),
                (None, value) => paths.push(value),
            }
        }
        match &paths[..] {
            [path] if let (Some(Some(path)), DEBEZIUM) = (path.try_as_str(), function) => {
                self.read_debezium(path, &options).await
            }
            [path] if let Some(Some(path)) = path.try_as_str() => {
                let options = Options::of_reading(&options)?.with_format(format);
                self.file(path, options).await
            }
            _ if function == DEBEZIUM => {
                plan_err!(
                    "{function} takes one path or glob, and options such as types => 'day DATE'"
                )
            }
            _ => {
                plan_err!("{function} takes one path or glob, and options such as delimiter => ';'")
            }
        }
    }

    pub(super) async fn load(
        &self,
        name: &ObjectName,
        columns: &[Ident],
        path: &str,
        options: &FileOptions,
    ) -> Result<Write> {
        let table = self.target(name).await?;
        let fields = table.columns.fields();
        let mut listed = places_of(columns, fields)?;
        listed.extend((0..fields.len()).filter(|_| columns.is_empty()));
        let target = Target {
            columns: listed.iter().map(|&place| fields[place].clone()).collect(),
            is_listed: !columns.is_empty(),
        };
        let options = Options::of_reading(options)?;
        let file = self.open(path, options, Some(target)).await?;
        let rows =
            LogicalPlanBuilder::scan("file", provider_as_source(file.table), None)?.build()?;
        let found = rows.schema().columns();
        let values = listed
            .into_iter()
            .zip(file.places)
            .filter_map(|(column, place)| Some((column, Expr::Column(found[place?].clone()))));
        let values: BTreeMap<_, _> = values.collect();
        Write::insert(Operation::Copy, table, rows, values)
    }

    async fn open(&self, path: &str, options: Options, target: Option<Target>) -> Result<Opened> {
        files::connect(&self.state, self.transaction.warehouse(), path).await?;
        files::open(&self.state, path, options, target).await
    }
}

/// Files go by the stem of their path.
fn found(path: &str, provider: Arc<dyn TableProvider>) -> Found {
    let stem = Path::new(path).file_stem();
    let name = stem.map_or(path.into(), |stem| stem.to_string_lossy());
    Found {
        provider,
        name: vec![name.into_owned()],
        is_plain: false,
    }
}
