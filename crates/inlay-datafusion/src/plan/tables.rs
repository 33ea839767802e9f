//! What the name of a table stands for.

mod changes;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::catalog::information_schema::{INFORMATION_SCHEMA, InformationSchemaProvider};
use datafusion::catalog::{
    CatalogProviderList, MemoryCatalogProviderList, SchemaProvider, TableProvider,
};
use datafusion::common::{ScalarValue, TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::{MemTable, ViewTable};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, ObjectName, Query, TableVersion,
};
use inlay_iceberg::catalog::{Kind, Name};
use inlay_iceberg::types::UTC;
use inlay_iceberg::{Selector, Table, Version, View};

use super::Planner;
use super::catalog::InlayCatalog;
use super::files::READERS;
use super::locals::GivenTables;
use super::mentions::{Mention, Mentions, TABLE_CHANGES};
use super::names::{ONLY_IN_SPARK, Suffix, parts, spell};
use crate::Result;
use crate::error::{Lift, unsupported};
use crate::scan::provider::IcebergTable;
use crate::semantics::convert::convert_in;
use crate::semantics::time::Zone;
use crate::syntax::ast::Statement;
use crate::syntax::{self, position};
use crate::write::run::replay::Replays;

/// A table in a FROM clause.
#[derive(Debug, Clone)]
pub(super) struct Found {
    pub(super) provider: Arc<dyn TableProvider>,
    /// Its catalog, schema and name, or only a name, as they are really spelled.
    pub(super) name: Vec<String>,
    /// Whether that name alone means it. If not, it is a version, a metadata table or a file.
    pub(super) is_plain: bool,
}

impl Planner {
    /// Whether a write to this name is Inlay's to carry out.
    pub(crate) fn is_own_target(&self, name: &ObjectName) -> Result<bool> {
        let parts = parts(name)?;
        let in_other_catalog = || -> Result<bool> {
            let (catalog, _) = self.schema(&parts[..parts.len() - 1])?;
            Ok(!self.is_ours(&catalog) && self.state.catalog_list().catalog(&catalog).is_some())
        };
        Ok(parts.len() > 3 || self.resolve(&parts)?.is_some() || !in_other_catalog()?)
    }

    /// The branch that a write goes to.
    pub(super) async fn target(&self, name: &ObjectName) -> Result<IcebergTable> {
        let parts = parts(name)?;
        let version = match self.resolve(&parts)? {
            Some((.., Some(Suffix::Metadata(_)))) => {
                return plan_err!("{name} is a metadata table, which cannot be written to");
            }
            Some((table, _, Some(Suffix::Ref(branch)))) => {
                at_ref(&self.transaction.table(&table).await.lift()?, &branch)?
            }
            _ => self.known_table(name).await?.current(),
        };
        version.branch().lift()?;
        IcebergTable::new(version, self.transaction.clone())
    }

    pub(super) async fn find(&self, mention: &Mention, hidden_columns: bool) -> Result<Found> {
        if let Some(found) = self.given(mention)? {
            return Ok(found);
        }
        let is_file = |part: &Ident| part.quote_style == Some('\'');
        let home = match mention.arguments.is_some() || parts(&mention.name)?.iter().any(is_file) {
            true => self.lasting(),
            false => self.home_of(&mention.name)?,
        };
        home.find_here(mention, hidden_columns).await
    }

    /// The table that the caller gave the statement under this name. A view does not see it.
    fn given(&self, mention: &Mention) -> Result<Option<Found>> {
        let given = self.state.config().get_extension::<GivenTables>();
        let given = given.filter(|_| self.views.is_empty() && mention.arguments.is_none());
        let (Some(given), [written]) = (given, &parts(&mention.name)?[..]) else {
            return Ok(None);
        };
        let name = spell(written, given.0.keys())?;
        match given
            .0
            .get(&name)
            .filter(|_| written.quote_style != Some('\''))
        {
            Some(_) if mention.version.is_some() => unsupported(format!("AS OF on {name}")),
            provider => Ok(provider.map(|provider| Found {
                provider: provider.clone(),
                name: vec![name],
                is_plain: false,
            })),
        }
    }

    async fn find_here(&self, mention: &Mention, hidden_columns: bool) -> Result<Found> {
        let (written, version) = (&mention.name, mention.version.as_ref());
        if let Some(arguments) = &mention.arguments {
            let is_called = |own: &str| written.to_string().eq_ignore_ascii_case(own);
            return match READERS.iter().find(|(own, _)| is_called(own)) {
                Some(_) if version.is_some() => unsupported("AS OF on a file"),
                Some((function, format)) => {
                    self.read_file(function, *format, arguments, hidden_columns)
                        .await
                }
                None if is_called(TABLE_CHANGES) && version.is_some() => {
                    unsupported("AS OF on table_changes")
                }
                None if is_called(TABLE_CHANGES) => self.table_changes(arguments).await,
                None => self.iceberg_scan(arguments, version, hidden_columns).await,
            };
        }
        let parts = parts(written)?;
        if let [path] = &parts[..]
            && path.quote_style == Some('\'')
            && version.is_none()
        {
            return self
                .file(&path.value, Default::default(), hidden_columns)
                .await;
        }
        let (name, suffix) = match self.resolve(&parts)? {
            Some((name, Kind::Table, suffix)) => (name, suffix),
            Some((name, Kind::View, _)) if version.is_none() => {
                return Ok(Found {
                    provider: self.view(&name).await?,
                    name: self.full_name(name),
                    is_plain: true,
                });
            }
            Some((name, Kind::View, _)) => {
                return unsupported(format!("AS OF on the view {name}"));
            }
            None if version.is_some() => {
                return plan_err!(
                    "there is no table {written} in the catalog {}",
                    self.own_catalog()
                );
            }
            None => return self.foreign(&parts).await,
        };
        let table = self.transaction.table(&name).await.lift()?;
        let mut full_name = self.full_name(name);
        let is_plain = suffix.is_none() && version.is_none();
        let at = match (&suffix, version) {
            (Some(Suffix::Ref(_)), Some(_)) => {
                return plan_err!(
                    "{written} already names a branch or a tag, so it cannot take AS OF"
                );
            }
            (Some(Suffix::Ref(reference)), None) => at_ref(&table, reference)?,
            _ => self.as_of(&table, version).await?,
        };
        let provider: Arc<dyn TableProvider> = if let Some(Suffix::Metadata(which)) = suffix {
            if ONLY_IN_SPARK.contains(&which) {
                return unsupported(format!("the metadata table {which}"));
            }
            full_name.push(which.to_owned());
            self.transaction.record_read(&at, None);
            let rows = at.inspect(which).await.lift()?;
            Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?)
        } else {
            let mut table = self.scanned(at, hidden_columns)?;
            table.is_unpinned = self.is_unpinned;
            Arc::new(table)
        };
        Ok(Found {
            provider,
            name: full_name,
            is_plain,
        })
    }

    fn scanned(&self, version: Version, hidden_columns: bool) -> Result<IcebergTable> {
        let table = IcebergTable::new(version, self.transaction.clone())?;
        Ok(if hidden_columns {
            table.with_hidden_columns()
        } else {
            table
        })
    }

    async fn iceberg_scan(
        &self,
        arguments: &[FunctionArg],
        version: Option<&TableVersion>,
        hidden_columns: bool,
    ) -> Result<Found> {
        let place = match arguments {
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(place))] => {
                self.constant(place.clone()).await?
            }
            _ => ScalarValue::Null,
        };
        let Some(place) = place.try_as_str().flatten() else {
            return plan_err!(
                "iceberg_scan takes one string: a table's folder, or a metadata file"
            );
        };
        let table = self.transaction.warehouse().table_at(place).await.lift()?;
        let at = self.as_of(&table, version).await?;
        Ok(Found {
            provider: Arc::new(self.scanned(at, hidden_columns)?),
            name: vec![table.name().name.clone()],
            is_plain: false,
        })
    }

    pub(super) fn full_name(&self, name: Name) -> Vec<String> {
        vec![self.own_catalog().to_owned(), name.namespace, name.name]
    }

    /// The version that an AS OF gives, or without one the current one.
    async fn as_of(&self, table: &Table, version: Option<&TableVersion>) -> Result<Version> {
        let selector = match version {
            None => return Ok(table.current()),
            // The parser uses this form for VERSION AS OF.
            Some(TableVersion::ForSystemTimeAsOf(version)) => {
                self.version(table, version.clone()).await?
            }
            Some(TableVersion::TimestampAsOf(time)) => {
                let zone = Zone::of_session(self.state.config_options())?;
                let mut time = self.constant(time.clone()).await?;
                // As in Spark, a number counts the seconds since 1970.
                if time.data_type().is_integer() {
                    let seconds = DataType::Timestamp(TimeUnit::Second, Some(UTC.into()));
                    time = time.cast_to(&DataType::Int64)?.cast_to(&seconds)?;
                }
                Selector::Time(millis(&time, zone.as_ref())?)
            }
            Some(other) => {
                return unsupported(format!("{other} (use VERSION AS OF or TIMESTAMP AS OF)"));
            }
        };
        table.at(&selector).lift()
    }

    /// The snapshot id, or the branch or tag, that an expression gives.
    pub(crate) async fn version(&self, table: &Table, version: ast::Expr) -> Result<Selector> {
        let value = self.constant(version).await?;
        selector(table, &value).ok_or_else(|| {
            plan_datafusion_err!(
                "a version is a snapshot id, or the name of a branch or a tag, not {value}"
            )
        })
    }

    /// A table of another catalog of the session, or of `information_schema`.
    async fn foreign(&self, parts: &[Ident]) -> Result<Found> {
        let written = ObjectName::from(parts.to_vec());
        let Some((last, before)) = parts.split_last().filter(|(_, before)| before.len() <= 2)
        else {
            return plan_err!("there is no table {written}");
        };
        let (catalog, schema) = self.schema(before)?;
        let tables = if schema == INFORMATION_SCHEMA {
            Some(self.information_schema())
        } else if self.is_ours(&catalog) {
            return self.missing(&Name::new(schema, &last.value), Kind::Table, &written);
        } else {
            self.foreign_schema(&catalog, &schema)
        };
        let full_name = TableReference::full(&*catalog, &*schema, &*last.value);
        let missing = || plan_datafusion_err!("there is no table {full_name}");
        let tables = tables.ok_or_else(missing)?;
        let name = spell(last, &tables.table_names())?;
        let (config, key) = (
            self.state.config(),
            format!("{catalog:?}.{schema:?}.{name:?}"),
        );
        let provider = match Replays::earlier_table(config, &key) {
            Some(provider) => provider,
            None => {
                let provider = tables.table(&name).await?.ok_or_else(missing)?;
                if schema != INFORMATION_SCHEMA {
                    Replays::keep_table(config, key, &provider)?;
                }
                provider
            }
        };
        Ok(Found {
            provider,
            name: vec![catalog, schema, name],
            is_plain: true,
        })
    }

    /// DataFusion's, over the catalog as this transaction sees it.
    fn information_schema(&self) -> Arc<dyn SchemaProvider> {
        let (all, catalogs) = (self.state.catalog_list(), MemoryCatalogProviderList::new());
        for name in all.catalog_names() {
            all.catalog(&name)
                .map(|catalog| catalogs.register_catalog(name, catalog));
        }
        let (warehouse, state) = (self.transaction.warehouse().clone(), self.state.clone());
        let pinned = InlayCatalog {
            warehouse,
            pinned: Some(self.transaction.clone()),
            state: Arc::new(move || Some((*state).clone())),
        };
        catalogs.register_catalog(pinned.warehouse.name().to_owned(), Arc::new(pinned));
        let schema = InformationSchemaProvider::new(Arc::new(catalogs));
        Arc::new(schema.with_table_functions(self.state.table_functions().clone()))
    }

    /// A planner for the text of a view that was made in `namespace`.
    pub(crate) fn within_view(&self, name: &Name, namespace: String) -> Result<Self> {
        if self.views.contains(name) || self.views.len() >= 32 {
            return plan_err!("the view {name} refers to itself, or to over 32 levels of views");
        }
        let mut within = self.lasting().into_owned();
        if self.is_temporary() {
            within.values = Arc::new(self.values.named());
        } else {
            // Any session may read it.
            (within.values, within.macros, within.temporary) = Default::default();
            within.catalog = self.own_catalog().to_owned();
        }
        Ok(Self {
            namespace: if within.is_ours(&within.catalog) {
                namespace
            } else {
                within.namespace
            },
            views: [&self.views[..], std::slice::from_ref(name)].concat(),
            target_columns: None,
            reads_batch: false,
            ..within
        })
    }

    fn query_of(&self, name: &Name, view: &View) -> Result<Box<Query>> {
        let depth = self.state.config_options().sql_parser.recursion_limit.get();
        match syntax::parse(view.sql().lift()?, depth)? {
            Statement::Query(query) => Ok(query),
            _ => plan_err!("the text of the view {name} is not a query"),
        }
    }

    /// The tables and views that a view names. Those of another engine's view are not known.
    pub(crate) async fn read_by_view(&self, name: &Name) -> Result<Vec<Name>> {
        let view = self.transaction.view(name).await.lift()?;
        let Ok(query) = self.query_of(name, &view) else {
            return Ok(Vec::new());
        };
        let (within, mut names) = (self.within_view(name, view.namespace())?, Vec::new());
        for mention in Mentions::default().of(&query).tables.into_values() {
            let home = within.home_of(&mention.name)?;
            if mention.arguments.is_none() && home.is_temporary() == self.is_temporary() {
                names.extend(home.resolve(&parts(&mention.name)?)?.map(|found| found.0));
            }
        }
        Ok(names)
    }

    pub(crate) async fn view(&self, name: &Name) -> Result<Arc<dyn TableProvider>> {
        let view = self.transaction.view(name).await.lift()?;
        let (sql, query) = (view.sql().lift()?, self.query_of(name, &view)?);
        let planner = self.within_view(name, view.namespace())?;
        let plan = planner.query(query).await.map_err(position::elsewhere)?;
        // A table under `SELECT *` may have gained or reordered columns since.
        let (stored, now) = (view.schema().as_struct().fields(), plan.schema().columns());
        let columns = stored.iter().enumerate().map(|(place, field)| {
            let by_name = plan
                .schema()
                .columns_with_unqualified_name(&field.name)
                .pop();
            // The name of a computed column without an alias can differ between releases.
            let is_unnamed = |name: &str| name.contains(['(', '+', '*', '/', '[']);
            let by_place = (now.get(place))
                .filter(|column| {
                    now.len() == stored.len() && is_unnamed(&field.name) && is_unnamed(&column.name)
                })
                .map(|column| Expr::Column(column.clone()).alias(&field.name));
            by_name.map(Expr::Column).or(by_place).ok_or_else(|| {
                plan_datafusion_err!(
                    "the view {name} no longer has its column {}; create it again",
                    field.name
                )
            })
        });
        let plan = LogicalPlanBuilder::from(plan.clone())
            .project(columns.collect::<Result<Vec<_>>>()?)?
            .build()?;
        Ok(Arc::new(ViewTable::new(plan, Some(sql.to_owned()))))
    }
}

/// The snapshot id, or the branch or tag, that a value is.
fn selector(table: &Table, value: &ScalarValue) -> Option<Selector> {
    let is_integer = value.data_type().is_integer();
    let id = is_integer.then(|| value.cast_to(&DataType::Int64));
    Some(match (value.try_as_str().flatten(), id) {
        (Some(name), _) if table.refs().contains_key(name) => Selector::Ref(name.to_owned()),
        (Some(text), _) => text
            .parse()
            .map_or_else(|_| Selector::Ref(text.to_owned()), Selector::Snapshot),
        (_, Some(Ok(ScalarValue::Int64(Some(id))))) => Selector::Snapshot(id),
        _ => return None,
    })
}

fn at_ref(table: &Table, written: &str) -> Result<Version> {
    let name = spell(&Ident::new(written), table.refs().keys())?;
    table.at(&Selector::Ref(name)).lift()
}

/// A point in time as Iceberg counts it. One without a zone is in the session's.
pub(crate) fn millis(time: &ScalarValue, zone: Option<&Zone>) -> Result<i64> {
    let instant = DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()));
    let [from, to] = [time.data_type(), instant].map(|of| Field::new("", of, true));
    let micros = convert_in(zone, &time.to_array()?, &from, &to)?;
    match ScalarValue::try_from_array(&micros, 0)? {
        ScalarValue::TimestampMicrosecond(Some(micros), _) => Ok(micros.div_euclid(1000)),
        _ => plan_err!("a point in time cannot be NULL"),
    }
}
