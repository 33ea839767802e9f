//! COPY FROM: the rows, the record of their files and the bad rows, all staged in one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use inlay_text::Target;

use crate::error::{Lift, unsupported};
use crate::files::{self, BadRows, NewFiles, Options};
use crate::plan::Planner;
use crate::plan::create::places_of;
use crate::scan::provider::{FILE, IcebergTable};
use crate::syntax::copy::Load;
use crate::syntax::operation::Operation;
use crate::write::lower::Write;
use crate::write::run::run;
use crate::{Result, WriteReport};

/// A COPY FROM whose names and parameters are resolved.
struct Loading<'a> {
    name: &'a ObjectName,
    table: IcebergTable,
    target: Target,
    /// The column of the target that takes the name of each row's file.
    file_column: Option<String>,
    path: String,
    options: Options,
}

impl Planner {
    /// Writes the rows of the files, and stages them.
    pub(crate) async fn run_load(&self, name: &ObjectName, load: &Load) -> Result<WriteReport> {
        let options = Options::of_load(&self.options_of(&load.file).await?)?;
        let rejects = match &options.load.bad_rows {
            Some(rejects) => Some(self.rejects(rejects, name).await?),
            None => None,
        };
        let loading = self.loading(name, load, options).await?;
        let (version, transaction) = (
            loading.table.version.clone(),
            loading.table.transaction.clone(),
        );
        let Options {
            load: own, format, ..
        } = &loading.options;
        let mut new = None;
        if own.is_new_only {
            let loaded = transaction.loaded_files(&version).await.lift()?;
            let files = (loading.path.as_str(), *format);
            new = Some(
                NewFiles::find(&self.state, files, &loading.target, &loaded, own.min_age).await?,
            );
        }

        let mut report = WriteReport {
            verb: Operation::Copy.verb(),
            table: Some(version.table().name().to_string()),
            ..WriteReport::default()
        };
        if !new.as_ref().is_some_and(NewFiles::is_empty) {
            let bad_rows = rejects.as_ref().map(|_| BadRows::new()).transpose()?;
            let write = self
                .write_of(loading, new.as_mut(), bad_rows.clone())
                .await?;
            if !new.as_ref().is_some_and(NewFiles::is_empty) {
                report = run(&write, &self.state).await?.0;
            }
            if let Some((rejects, bad_rows)) = rejects.zip(bad_rows) {
                report.bad_rows = rejects
                    .add(&self.state, bad_rows, version.table().name())
                    .await?;
            }
        }
        report.files_skipped = new.as_ref().map(|new| new.skipped);
        report.files_loaded = new.as_ref().map(|_| 0);
        if let Some(new) = new.filter(|new| !new.is_empty()) {
            let (record, count) = new.into_record(&self.state).await?;
            transaction.record_loaded(&version, record).await.lift()?;
            report.files_loaded = Some(count);
        }
        Ok(report)
    }

    /// Plans a load that is one write and no more.
    pub(in crate::plan) async fn load(&self, name: &ObjectName, load: &Load) -> Result<Write> {
        let options = Options::of_load(&self.options_of(&load.file).await?)?;
        if options.load.is_new_only || options.load.bad_rows.is_some() {
            return unsupported("EXPLAIN of a COPY with new_files_only or bad_rows");
        }
        self.write_of(self.loading(name, load, options).await?, None, None)
            .await
    }

    async fn loading<'a>(
        &self,
        name: &'a ObjectName,
        load: &Load,
        options: Options,
    ) -> Result<Loading<'a>> {
        let (table, is_listed) = (self.target(name).await?, !load.columns.is_empty());
        if is_listed && options.load.evolves {
            return plan_err!(
                "schema_evolution loads all columns of the files, so it cannot take a list of columns"
            );
        }
        let fields = table.columns.fields();
        let mut listed = places_of(&load.columns, fields)?;
        listed.extend((0..fields.len()).filter(|_| !is_listed));
        let of_names = match &options.load.file_column {
            Some(column) => places_of(&[Ident::new(column)], fields)?.pop(),
            None => listed
                .iter()
                .copied()
                .find(|&place| fields[place].name() == FILE),
        };
        listed.extend(of_names.filter(|place| !listed.contains(place)));
        let target = Target {
            columns: listed.iter().map(|&place| fields[place].clone()).collect(),
            is_listed,
            evolves: options.load.evolves,
        };
        let path = self.path_of(&load.file).await?;
        files::connect(&self.state, self.lasting().transaction.warehouse(), &path).await?;
        Ok(Loading {
            file_column: of_names.map(|place| fields[place].name().clone()),
            name,
            table,
            target,
            path,
            options,
        })
    }

    /// Surveys the files, and stages any new columns.
    async fn write_of(
        &self,
        of: Loading<'_>,
        new: Option<&mut NewFiles>,
        bad_rows: Option<Arc<BadRows>>,
    ) -> Result<Write> {
        let (mut table, evolves, file_column) =
            (of.table, of.target.evolves, of.file_column.as_deref());
        let opened = files::load::open(
            &self.state,
            (&of.path, new),
            of.options,
            of.target,
            file_column,
        )
        .await?;
        if evolves && self.add_columns(&table, &opened.columns).await? {
            table = self.target(of.name).await?;
        }
        let (fields, mut places) = (table.columns.fields(), BTreeMap::new());
        for (column, place) in opened.columns.iter().zip(&opened.places) {
            let Some((own, _)) = fields.find(column.name()) else {
                return plan_err!(
                    "{} has more than one column that is spelled like {}",
                    of.name,
                    column.name()
                );
            };
            places.extend(place.map(|place| (own, place)));
        }
        let columns = places
            .iter()
            .map(|(&own, &place)| (place, fields[own].clone()));
        let rows = opened.into_rows(&self.state, columns.collect(), bad_rows)?;
        let rows = LogicalPlanBuilder::scan("file", provider_as_source(rows), None)?.build()?;
        let found = rows.schema().columns();
        let values =
            (places.into_iter()).map(|(own, place)| (own, Expr::Column(found[place].clone())));
        Write::insert(Operation::Copy, table, rows, values.collect())
    }
}
