//! Carries out one statement within a transaction.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::format::ExplainStatementOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::ObjectName;

use super::{define, export, procedures, read_only, show, zone};
use crate::error::unsupported;
use crate::files::folder::UsedFolder;
use crate::plan::Planner;
use crate::syntax::ast::{CreateTable, Definition, Show, Statement, WriteKind};
use crate::write::run::run;
use crate::{Result, WriteReport, cdc};

pub(super) enum Executed {
    Rows(Box<DataFrame>),
    Written(WriteReport),
    Done(&'static str),
}

pub(super) async fn execute(
    context: &SessionContext,
    planner: Planner,
    statement: Statement,
    sql: &str,
) -> Result<Executed> {
    let rows = |batch: RecordBatch| Ok(Executed::Rows(Box::new(context.read_batch(batch)?)));
    let planner = planner_for(planner, &statement).await?;
    if !is_ours(&planner, &statement)? {
        return foreign(context, &planner, sql).await;
    }
    read_only::check(&planner, &statement)?;
    if let Statement::Write(write) = &statement
        && let Some(report) = Box::pin(super::unstaged::create(&planner, write)).await?
    {
        return Ok(Executed::Written(report));
    }
    match statement {
        Statement::Query(query) => Ok(Executed::Rows(Box::new(frame(
            &planner,
            planner.query(query).await?,
        )))),
        Statement::Write(ref write) if let WriteKind::Load(load) = &write.kind => {
            let report = Box::pin(planner.run_load(&write.table, load)).await;
            report.map(Executed::Written)
        }
        Statement::Write(write) => Ok(match planner.write(*write).await? {
            // The statement starts again whatever this attempt gives.
            Some(_) if planner.transaction.is_torn() => {
                return exec_err!("the catalog has changed");
            }
            Some(write) => Executed::Written(run(&write, &planner.state).await?.0),
            None => Executed::Done("CREATE TABLE"),
        }),
        Statement::Returning(write, clause) => {
            let (write, query) = planner.returning(*write, clause).await?;
            if planner.transaction.is_torn() {
                return exec_err!("the catalog has changed");
            }
            run(&write, &planner.state).await?;
            // If an item fails on a row, nothing must be committed.
            let rows = frame(&planner, query);
            let (none, batches) = (
                RecordBatch::new_empty(rows.schema().inner().clone()),
                rows.collect().await?,
            );
            let batches = if batches.is_empty() {
                vec![none]
            } else {
                batches
            };
            Ok(Executed::Rows(Box::new(context.read_batches(batches)?)))
        }
        Statement::Local(local) => planner.define_local(local).await.map(Executed::Done),
        Statement::Apply(apply) => Ok(Executed::Written(
            match Box::pin(planner.apply_changes(*apply)).await? {
                Some(apply) => Box::pin(apply.run(&planner.state)).await?,
                None => cdc::no_events(),
            },
        )),
        Statement::Copy(copy, file) => export::export(&planner, copy, &file)
            .await
            .map(Executed::Written),
        Statement::Explain(options, statement) => {
            let batches = explain(planner, options, *statement).await?;
            Ok(Executed::Rows(Box::new(context.read_batches(batches)?)))
        }
        Statement::Define(definition) => define::define(&planner, definition)
            .await
            .map(Executed::Done),
        Statement::Call {
            procedure,
            arguments,
        } => rows(procedures::call(&planner, &procedure, arguments).await?),
        Statement::Show(what) => rows(show::show(&planner, what).await?),
        Statement::Assert { condition, message } => {
            match planner.constant((*condition).clone()).await? {
                ScalarValue::Boolean(Some(true)) => Ok(Executed::Done("ASSERT")),
                ScalarValue::Boolean(_) | ScalarValue::Null => exec_err!(
                    "assertion failed: {}",
                    message.unwrap_or(condition.to_string())
                ),
                other => plan_err!(
                    "ASSERT needs a condition, not a value of type {}",
                    other.data_type()
                ),
            }
        }
        Statement::Use(name) => {
            use_schema(context, &planner, &name).map(|()| Executed::Done("USE"))
        }
        Statement::SnapshotProperty(key, value) => {
            super::snapshot_property::set(&planner, &key, value).await
        }
        Statement::Begin | Statement::Commit | Statement::Rollback => {
            plan_err!("a transaction is already open")
        }
        Statement::Foreign { .. } => foreign(context, &planner, sql).await,
    }
}

/// The planner of the warehouse that a statement is about, which may be that of the temporary tables.
async fn planner_for(planner: Planner, statement: &Statement) -> Result<Planner> {
    use Definition as D;
    let creates = |table: &CreateTable| (!table.must_exist).then_some(table.is_temporary);
    let (name, creates_temporary) = match statement {
        Statement::Write(write) | Statement::Returning(write, _) => match &write.kind {
            WriteKind::Create(table, _) => (&write.table, creates(table)),
            _ => (&write.table, None),
        },
        Statement::Define(D::CreateTable(name, table)) => (name, creates(table)),
        Statement::Define(D::CreateView(name, view)) => (name, Some(view.is_temporary)),
        Statement::Apply(apply) => (&apply.table, None),
        Statement::Show(Show::Create(name) | Show::Properties(name) | Show::Indexes(name))
        | Statement::Define(
            D::CreateIndex { table: name, .. }
            | D::DropIndex { table: name, .. }
            | D::Drop { name, .. }
            | D::Alter { name, .. },
        ) => (name, None),
        Statement::Explain(_, statement) => return Box::pin(planner_for(planner, statement)).await,
        _ => return Ok(planner),
    };
    match creates_temporary {
        Some(true) => planner.creating_temporary(name).await,
        Some(false) => Ok(planner),
        None => Ok(planner.home_of(name)?.into_owned()),
    }
}

/// A statement that changes something in another catalog of the context is DataFusion's.
fn is_ours(planner: &Planner, statement: &Statement) -> Result<bool> {
    match statement {
        Statement::Write(write) | Statement::Returning(write, _) => {
            planner.is_own_target(&write.table)
        }
        Statement::Define(definition) => define::is_ours(planner, definition),
        Statement::Explain(_, statement) => is_ours(planner, statement),
        _ => Ok(true),
    }
}

async fn foreign(context: &SessionContext, planner: &Planner, sql: &str) -> Result<Executed> {
    let plan = planner.bind_parameters(zone::plan_foreign(planner, sql).await?)?;
    // It would live in memory, and take tables that are gone at the next run.
    let makes_catalog = |node: &LogicalPlan| {
        Ok(matches!(
            node,
            LogicalPlan::Ddl(DdlStatement::CreateCatalog(_))
        ))
    };
    if context.catalog_names().len() == 1 && plan.exists(makes_catalog)? {
        return unsupported("a second catalog (CREATE SCHEMA makes a place for tables)");
    }
    let is_write = matches!(plan, LogicalPlan::Dml(_));
    let result = context.execute_logical_plan(plan).await?;
    Ok(match result.schema().fields().is_empty() {
        true => Executed::Done("OK"),
        false if is_write => {
            Executed::Rows(Box::new(context.read_batches(result.collect().await?)?))
        }
        false => Executed::Rows(Box::new(result)),
    })
}

fn frame(planner: &Planner, plan: LogicalPlan) -> DataFrame {
    DataFrame::new((*planner.state).clone(), plan)
}

async fn explain(
    mut planner: Planner,
    options: ExplainStatementOptions,
    statement: Statement,
) -> Result<Vec<RecordBatch>> {
    if !options.analyze {
        // Planning CREATE TABLE AS already stages the table.
        planner.transaction = planner.transaction.scratch();
    }
    let mut folder = None;
    let plan = match statement {
        Statement::Query(query) => planner.query(query).await?,
        Statement::Copy(copy, mut file) => {
            file.options.take_if(|own| own.is_empty());
            let (plan, writer) = export::plan(&planner, copy, &file, options.analyze).await?;
            match writer {
                export::Writer::Own(_) if options.analyze => {
                    return unsupported("EXPLAIN ANALYZE of a COPY TO with options");
                }
                export::Writer::Own(_) => {}
                export::Writer::DataFusion(used) => folder = used,
            }
            plan
        }
        Statement::Write(write) => match planner.write(*write).await? {
            Some(write) => write.into_plan()?,
            None => return plan_err!("the table already exists, so there is nothing to explain"),
        },
        Statement::Returning(..) => return unsupported("EXPLAIN of a write with RETURNING"),
        Statement::Apply(_) => return unsupported("EXPLAIN of APPLY CHANGES"),
        _ => return unsupported("EXPLAIN of a statement that is not a query or a write"),
    };
    let rows = frame(&planner, planner.explain(options, plan)?);
    UsedFolder::take_in(folder, rows.collect().await).await
}

fn use_schema(context: &SessionContext, planner: &Planner, name: &ObjectName) -> Result<()> {
    let (catalog, schema) = planner.existing_schema(name)?;
    let shared = context.state_ref();
    let mut state = shared.write();
    let defaults = &mut state.config_mut().options_mut().catalog;
    (defaults.default_catalog, defaults.default_schema) = (catalog, schema);
    Ok(())
}
