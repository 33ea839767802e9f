//! Plans the reading of files: `FROM 'path'`, `read_file` and COPY FROM.
//!
//! - [`load`] is COPY FROM, and [`rejects`] the table of its bad rows.

mod load;
mod rejects;

use std::path::Path;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr};
use inlay_text::TextFormat;

use super::Planner;
use super::tables::Found;
use crate::Result;
use crate::files::{self, Format, Options};
use crate::scan::provider::{FILE, IcebergTable};
use crate::syntax::copy::FileClause;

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
    pub(super) async fn file(
        &self,
        path: &str,
        mut options: Options,
        hidden_columns: bool,
    ) -> Result<Found> {
        options.text.batch_of =
            (self.reads_batch).then(|| self.target_columns.clone().unwrap_or_default());
        files::connect(&self.state, self.transaction.warehouse(), path).await?;
        let table = files::open(&self.state, path, options, hidden_columns.then_some(FILE)).await?;
        Ok(found(path, table))
    }

    /// A planner for the rows that go to this table.
    pub(super) fn writing_to(&self, table: &IcebergTable) -> Self {
        Self {
            target_columns: Some(table.columns.fields().clone()),
            ..self.clone()
        }
    }

    async fn read_debezium(
        &self,
        path: &str,
        options: &[(String, String)],
        hidden_columns: bool,
    ) -> Result<Found> {
        files::connect(&self.state, self.transaction.warehouse(), path).await?;
        let target = self.target_columns.as_ref();
        let defines_table = self.reads_batch && target.is_none();
        let table = files::debezium::open(
            &self.state,
            path,
            options,
            target,
            defines_table,
            hidden_columns.then_some(FILE),
        )
        .await?;
        Ok(found(path, table))
    }

    /// One of the [`READERS`].
    pub(super) async fn read_file(
        &self,
        function: &str,
        format: Option<Format>,
        arguments: &[FunctionArg],
        hidden_columns: bool,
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
                self.read_debezium(path, &options, hidden_columns).await
            }
            [path] if let Some(Some(path)) = path.try_as_str() => {
                let options = Options::of_reading(&options)?.with_format(format);
                self.file(path, options, hidden_columns).await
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

    /// The path of a COPY, with the values of any parameters.
    pub(crate) async fn path_of(&self, file: &FileClause) -> Result<String> {
        match self.text_of(&file.path, "the path").await? {
            path if path.is_empty() => plan_err!("the path of a COPY cannot be empty"),
            path => Ok(path),
        }
    }

    /// The same for its options.
    pub(crate) async fn options_of(&self, file: &FileClause) -> Result<Vec<(String, String)>> {
        let mut options = Vec::new();
        for (name, value) in file.options.iter().flatten() {
            options.push((name.clone(), self.text_of(value, name).await?));
        }
        Ok(options)
    }

    async fn text_of(&self, value: &ast::Expr, role: &str) -> Result<String> {
        if let ast::Expr::Value(literal) = value
            && let ast::Value::SingleQuotedString(text) = &literal.value
        {
            return Ok(text.clone());
        }
        match self.constant(value.clone()).await? {
            value if value.is_null() => plan_err!("{role} of a COPY cannot be NULL"),
            value => Ok(value.to_string()),
        }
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
