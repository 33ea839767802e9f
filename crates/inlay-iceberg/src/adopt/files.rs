//! Adds Parquet files to a table where they are.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt};
use glob::{MatchOptions, Pattern};
use iceberg::spec::{ManifestFile, Struct, Transform};
use inlay_parquet::{FileSummary, arrow_metadata};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ParquetMetaData;

use super::fit::Fit;
use super::hive::{self, Folder};
use crate::catalog::Name;
use crate::partition::Partitioner;
use crate::read::{has_field_ids, rows_in};
use crate::storage::{Io, StoredFile, location};
use crate::table::mapping::Mapping;
use crate::types::{Form, arrow_schema};
use crate::write::metrics::{Placement, describe};
use crate::{Error, FileChanges, FileFilter, Isolation, LiveFile, Result, Table, Transaction};

const CONCURRENT_READS: usize = 16;

/// Which files to add.
#[derive(Debug, Clone)]
pub struct Adoption {
    /// A file, a folder or a glob.
    pub source: String,
    /// Only the files in folders with these columns and values.
    pub partitions: HashMap<String, String>,
    /// Whether to make sure that none is in the table yet.
    pub check_duplicates: bool,
}

/// A file that has rows, and whose columns fit.
struct Candidate {
    file: StoredFile,
    /// Its path below the source's folder.
    path: String,
    rows: u64,
    fit: Fit,
}

impl Transaction {
    /// Adds all of the files to the main branch, or none. Returns those that have rows.
    pub async fn add_files(&self, name: &Name, adoption: &Adoption) -> Result<Vec<Arc<LiveFile>>> {
        let mut table = self.table(name).await?;
        table.check_writable()?;
        let found = adoption.list(&table.io).await?;
        if adoption.check_duplicates {
            let new = Arc::new(Locations(
                found
                    .iter()
                    .map(|(file, _)| location::normal(&file.location))
                    .collect(),
            ));
            self.record_read(&table.current(), Some(new.clone()));
            if let Some(file) = table.current().files(Some(&*new)).await?.files.first() {
                return Err(Error::Invalid(format!(
                    "{} is already a file of {name}",
                    file.location()
                )));
            }
        }

        let mut mapping = table.name_mapping()?.unwrap_or_default();
        mapping.add_all(table.metadata.current_schema().as_struct().fields());
        let (io, mut candidates) = (table.io.clone(), Vec::new());
        let footers = futures::stream::iter(found).map(|(file, path)| {
            let io = io.clone();
            async move { Result::<_>::Ok((io.footer(&file.location, file.size).await?, file, path)) }
        });
        let mut footers = footers.buffered(CONCURRENT_READS);
        while let Some((footer, file, path)) = footers.try_next().await? {
            if let rows @ 1.. = rows_in(&footer) {
                let fit = fit(&table, &footer, &mut mapping)
                    .map_err(|cause| unfit(&file, &table, cause))?;
                candidates.push(Candidate {
                    file,
                    path,
                    rows,
                    fit,
                });
            }
        }
        if candidates.iter().any(|candidate| !candidate.fit.has_ids)
            && let Some(update) = mapping.update_of(&table)?
        {
            table = self.update_table(name, vec![update], false).await?;
        }

        let entries: Vec<_> = candidates
            .iter()
            .map(|candidate| candidate.entry(&table))
            .collect();
        let files: Vec<_> = futures::stream::iter(entries)
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await?;
        let mut changes = FileChanges::default();
        files.iter().for_each(|file| changes.add(file.clone()));
        self.change_files(&table.current(), changes, Isolation::Serializable)
            .await?;
        Ok(files)
    }
}

impl Adoption {
    /// The files, each with its path below the source's folder.
    async fn list(&self, io: &Io) -> Result<Vec<(StoredFile, String)>> {
        let mut root = location::absolute(&self.source)?;
        let (mut files, mut pattern) = (io.storage().list(&root).await?, None);
        if let Some(wildcard) = root.find(['*', '?', '[']).filter(|_| files.is_empty()) {
            let folder = location::split(&root[..wildcard]).0;
            let invalid = |cause| Error::Invalid(format!("{} is not a glob: {cause}", self.source));
            pattern = Some(Pattern::new(&root[folder.len()..]).map_err(invalid)?);
            root = folder.to_owned();
            files = io.storage().list(&root).await?;
        }
        let by_parts = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let is_wanted = |(file, path): &(StoredFile, String)| {
            let folders = hive::folders(&file.location);
            let is_in = |(column, value): (&String, &String)| {
                folder_of(&folders, column)
                    .is_some_and(|folder| folder.value.as_ref() == Some(value))
            };
            !hive::is_hidden(path)
                && pattern
                    .as_ref()
                    .is_none_or(|pattern| pattern.matches_with(path, by_parts))
                && self.partitions.iter().all(is_in)
        };
        let with_path = |file: StoredFile| {
            let path = file
                .location
                .get(root.len()..)
                .unwrap_or_default()
                .to_owned();
            (file, path)
        };
        let files: Vec<_> = files.into_iter().map(with_path).filter(is_wanted).collect();
        if files.is_empty() {
            return Err(Error::Invalid(format!(
                "there is no file to add at {}",
                self.source
            )));
        }
        Ok(files)
    }
}

fn folder_of<'a>(folders: &'a [Folder], column: &str) -> Option<&'a Folder> {
    folders
        .iter()
        .rev()
        .find(|folder| folder.column.to_lowercase() == column.to_lowercase())
}

fn unfit(file: &StoredFile, table: &Table, cause: String) -> Error {
    Error::Invalid(format!(
        "{} cannot be added to {}: {cause}",
        file.location, table.name
    ))
}

fn fit(table: &Table, footer: &Arc<ParquetMetaData>, mapping: &mut Mapping) -> Result<Fit, String> {
    let mut leaves = footer.file_metadata().schema_descr().columns().iter();
    let mut fit = Fit {
        has_ids: has_field_ids(footer),
        has_int96: leaves.any(|leaf| leaf.physical_type() == Physical::INT96),
        found: HashSet::new(),
        is_looser: false,
    };
    let file = arrow_metadata(footer.clone()).map_err(|cause| cause.to_string())?;
    fit.fields(
        file.schema().fields(),
        table.metadata.current_schema().as_struct().fields(),
        mapping,
    )?;
    Ok(fit)
}

impl Candidate {
    async fn entry(&self, table: &Table) -> Result<Arc<LiveFile>> {
        let (schema, settings) = (table.metadata.current_schema(), table.settings()?);
        let described = |partition, summary: &FileSummary| {
            let place = Placement {
                location: self.file.location.clone(),
                spec_id: table.metadata.default_partition_spec_id(),
                partition,
                sort_order_id: None,
                spliced_from: None,
            };
            describe(place, summary, schema, &settings).map(Arc::new)
        };
        let mut bare = FileSummary::default();
        (bare.rows, bare.size) = (self.rows, self.file.size);
        let bare = described(Struct::empty(), &bare)?;
        let summary = FileSummary::of(&*table.footer(&bare).await?, self.file.size)
            .map_err(|cause| Error::file(&self.file.location, cause))?;
        let columns = arrow_schema(schema, Form::Stored)?.fields().clone();
        let given = (self.folder_values(table, &columns))
            .map_err(|cause| unfit(&self.file, table, cause))?;
        if self.fit.is_looser {
            self.check_required(table, &bare, &columns, &summary)
                .await?;
        }
        described(
            self.partition(table, &bare, &columns, &given).await?,
            &summary,
        )
    }

    /// For each column that the file lacks, the value that its folder gives, if any.
    fn folder_values(
        &self,
        table: &Table,
        columns: &Fields,
    ) -> Result<Vec<Option<ArrayRef>>, String> {
        let (spec, schema) = (
            table.metadata.default_partition_spec(),
            table.metadata.current_schema(),
        );
        let (folders, mut unexplained) = (
            hive::folders(&self.file.location),
            hive::folders(&self.path),
        );
        let mut explain =
            |name: &str| unexplained.retain(|f| f.column.to_lowercase() != name.to_lowercase());
        let mut values = Vec::new();
        for (field, column) in schema.as_struct().fields().iter().zip(columns) {
            let (name, is_there) = (&field.name, self.fit.found.contains(&field.id));
            let by: Vec<_> = spec
                .fields()
                .iter()
                .filter(|by| by.source_id == field.id)
                .collect();
            let is_identity = by.iter().any(|by| by.transform == Transform::Identity);
            let folder = folder_of(&folders, name).filter(|_| is_identity && !is_there);
            if is_there || folder.is_some() {
                explain(name);
                by.iter().for_each(|by| explain(&by.name));
            } else if field.required || is_identity {
                return Err(format!(
                    "it has no column {name}, and is in no folder {name}=… of a partition"
                ));
            }
            values.push(folder.map(|folder| folder.value_for(column)).transpose()?);
        }
        match unexplained.first() {
            Some(Folder { column, .. }) => Err(format!(
                "the value of its folder {column}=… would be lost; partition the table by a column {column}"
            )),
            None => Ok(values),
        }
    }

    /// Reads the columns that the footer does not show to be free of forbidden nulls.
    async fn check_required(
        &self,
        table: &Table,
        file: &Arc<LiveFile>,
        columns: &Fields,
        summary: &FileSummary,
    ) -> Result<()> {
        let schema = table.metadata.current_schema();
        let is_full = |id| {
            summary
                .columns
                .iter()
                .any(|leaf| leaf.field_id == id && leaf.nulls == Some(0))
        };
        let doubtful = (schema.as_struct().fields().iter().zip(columns))
            .filter(|(field, _)| self.fit.found.contains(&field.id))
            .filter(|(field, _)| {
                field.field_type.is_nested() || field.required && !is_full(field.id)
            });
        let doubtful: Fields = doubtful.map(|(_, column)| column.clone()).collect();
        let mut batches = table
            .read_columns(file.clone(), schema, doubtful.clone(), None)
            .await?;
        while let Some(values) = batches.try_next().await? {
            let mut columns = doubtful.iter().zip(values);
            if let Some((column, _)) =
                columns.find(|(c, values)| !c.is_nullable() && values.null_count() > 0)
            {
                let cause = format!("it has NULL in {}, which is required", column.name());
                return Err(unfit(&self.file, table, cause));
            }
        }
        Ok(())
    }

    /// The one partition of its rows. Their values decide, since bounds say nothing of buckets.
    async fn partition(
        &self,
        table: &Table,
        file: &Arc<LiveFile>,
        columns: &Fields,
        given: &[Option<ArrayRef>],
    ) -> Result<Struct> {
        let schema = table.metadata.current_schema();
        let partitioner = Partitioner::new(table.metadata.default_partition_spec(), schema)?;
        if partitioner.fields().is_empty() {
            return Ok(Struct::empty());
        }
        let sources = || partitioner.fields().iter().map(|field| field.column());
        let known: Option<Vec<_>> = sources().map(|column| given[column].clone()).collect();
        let mut partitions = HashSet::new();
        if let Some(known) = known {
            partitions.extend(partitioner.runs_of(&known)?.into_iter().map(|run| run.0));
        } else {
            let wanted = sources().map(|column| columns[column].clone()).collect();
            let mut batches = table
                .read_columns(file.clone(), schema, wanted, None)
                .await?;
            while partitions.len() < 2
                && let Some(mut values) = batches.try_next().await?
            {
                for (values, column) in values.iter_mut().zip(sources()) {
                    if let Some(value) = &given[column] {
                        let firsts = arrow::array::UInt32Array::from_value(0, values.len());
                        *values = arrow::compute::take(value, &firsts, None)?;
                    }
                }
                partitions.extend(partitioner.runs_of(&values)?.into_iter().map(|run| run.0));
            }
        }
        if partitions.len() > 1 {
            let cause = "its rows belong to several partitions; copy them in with INSERT";
            return Err(unfit(&self.file, table, cause.into()));
        }
        Ok(partitions.into_iter().next().unwrap_or_else(Struct::empty))
    }
}

/// The files at some locations, in their normal form.
#[derive(Debug)]
struct Locations(HashSet<String>);

impl FileFilter for Locations {
    fn manifests(&self, manifests: &[ManifestFile]) -> Vec<bool> {
        vec![true; manifests.len()]
    }

    fn files(&self, files: &[Arc<LiveFile>]) -> Vec<bool> {
        let is_one = |file: &Arc<LiveFile>| self.0.contains(&location::normal(file.location()));
        files.iter().map(is_one).collect()
    }
}
