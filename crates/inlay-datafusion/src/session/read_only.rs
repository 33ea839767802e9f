//! Refuses by name what would change a read-only warehouse, before any of its work is done.

use datafusion::common::plan_err;
use inlay_iceberg::catalog::Kind;

use crate::Result;
use crate::plan::Planner;
use crate::syntax::ast::{Definition, Statement, WriteKind};
use crate::syntax::operation::Operation;

/// The procedures that change nothing.
const READING: [&str; 2] = ["dropped_tables", "verify_table"];

/// The planner is that of the warehouse which the statement is about.
pub(super) fn check(planner: &Planner, statement: &Statement) -> Result<()> {
    change_in(statement).map_or(Ok(()), |name| refuse(planner, name))
}

pub(super) fn check_call(planner: &Planner, procedure: &str, is_dry_run: bool) -> Result<()> {
    match is_dry_run || READING.contains(&procedure) {
        true => Ok(()),
        false => refuse(planner, procedure),
    }
}

fn refuse(planner: &Planner, name: &str) -> Result<()> {
    match planner.transaction.warehouse().is_read_only() {
        true => plan_err!("the warehouse is open read-only, so {name} is refused"),
        false => Ok(()),
    }
}

/// The kind of a statement that changes a warehouse.
fn change_in(statement: &Statement) -> Option<&'static str> {
    match statement {
        Statement::Write(write) | Statement::Returning(write, _) => {
            Some(operation_of(&write.kind).verb())
        }
        Statement::Apply(_) => Some(Operation::Apply.verb()),
        Statement::Define(definition) => Some(name_of(definition)),
        Statement::Explain(options, explained) if options.analyze => change_in(explained),
        _ => None,
    }
}

fn operation_of(write: &WriteKind) -> Operation {
    match write {
        WriteKind::Create(..) => Operation::CreateTable,
        WriteKind::Insert(_) => Operation::Insert,
        WriteKind::Load(_) => Operation::Copy,
        WriteKind::Change(change) => change.operation,
    }
}

fn name_of(definition: &Definition) -> &'static str {
    match definition {
        Definition::CreateSchema { .. } => "CREATE SCHEMA",
        Definition::DropSchema { .. } => "DROP SCHEMA",
        Definition::CreateTable(..) => "CREATE TABLE",
        Definition::CreateView(..) => "CREATE VIEW",
        Definition::CreateIndex { .. } => "CREATE INDEX",
        Definition::DropIndex { .. } => "DROP INDEX",
        Definition::Drop {
            kind: Kind::Table, ..
        } => "DROP TABLE",
        Definition::Drop { .. } => "DROP VIEW",
        Definition::Alter {
            kind: Kind::Table, ..
        } => "ALTER TABLE",
        Definition::Alter { .. } => "ALTER VIEW",
    }
}
