//! Adds Parquet files to a table where they are.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{ManifestFile, PrimitiveType, Struct, Transform};
use inlay_parquet::{FileSummary, arrow_metadata};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ParquetMetaData;

use super::Adoption;
use super::fit::Fit;
use super::hive::{self, Folder, folder_of};
use crate::catalog::Name;
use crate::error::invalid;
use crate::partition::{Partitioner, value_of};
use crate::read::{has_field_ids, rows_in};
use crate::storage::{StoredFile, location};
use crate::table::mapping::Mapping;
use crate::types::{Form, arrow_schema};
use crate::write::metrics::{Placement, describe};
use crate::{
    Error, ErrorCause, FileChange, FileChanges, FileFilter, Isolation, LiveFile, Result, Table,
    Transaction, values,
};

const CONCURRENT_READS: usize = 16;

/// A file that has rows, and whose columns fit.
struct Candidate {
    file: StoredFile,
    /// Its path below the source's folder.
    path: String,
    rows: u64,
    fit: Fit,
}

impl Transaction {
    /// Another table's clean-up could delete such a file before this one is seen to need it.
    async fn check_not_in_others(&self, table: &Table, new: &Locations) -> Result<()> {
        let own = location::normal(&table.new_location("data", ""));
        // In a service, the user may not be allowed to load them all.
        for (other, pointer) in self.tables_near(&table.name).await.unwrap_or_default() {
            let Ok(pointer) = pointer else { continue };
            let folder = location::normal(&format!("{}/../../data", pointer.location));
            if other != table.name
                && folder != own
                && let Some(file) = new.0.iter().find(|file| location::is_within(file, &folder))
            {
                return Err(invalid!(
                    "{file} is in the folder of {other}, whose clean-up could delete it; copy the rows with INSERT ... SELECT"
                ));
            }
        }
        Ok(())
    }

    /// Adds all of the files to the main branch, or none. Returns those that have rows.
    pub async fn add_files(&self, name: &Name, adoption: &Adoption) -> Result<Vec<Arc<LiveFile>>> {
        let mut table = self.table(name).await?;
        table.check_writable()?;
        let found = adoption.list(&table.io).await?;
        let new = found
            .iter()
            .map(|(file, _)| location::normal(&file.location));
        let new = Arc::new(Locations(new.collect()));
        self.record_read(&table.current(), Some(new.clone()));
        if let Some(file) = table.current().files(Some(&*new)).await?.files.first() {
            return Err(invalid!("{} is already a file of {name}", file.location()));
        }
        if adoption.refuses_former
            && let Some(file) = table.former_file(&new.0).await?
        {
            return Err(invalid!(
                "{file} was added to {name} before, and its rows may still be there in the file that replaced it; \
                 if they are not, add check_duplicate_files => false"
            ));
        }
        self.check_not_in_others(&table, &new).await?;

        let mut mapping = table.name_mapping()?.unwrap_or_default();
        mapping.add_all(table.metadata.current_schema().as_struct().fields());
        let (io, mut candidates) = (table.io.clone(), Vec::new());
        let footers = futures::stream::iter(found).map(|(file, path)| {
            let io = io.clone();
            async move {
                io.forget(&file.location).await;
                Result::<_>::Ok((io.footer(&file.location, file.size).await?, file, path))
            }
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
        // A mapping also tells the clean-up of other tables that this one may share their files.
        if let Some(update) = mapping.update_of(&table)? {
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
        if !files.is_empty() {
            let locations = files
                .iter()
                .map(|file| file.location().to_owned())
                .collect();
            let update = table.record_added(locations, &self.ledger()).await?;
            table = self.update_table(name, vec![update], false).await?;
        }
        let mut changes = FileChanges::default();
        changes.rows.inserted = files.iter().map(|file| file.rows()).sum();
        files
            .iter()
            .for_each(|file| changes.push(FileChange::Added(file.clone())));
        self.change_files(&table.current(), changes, Isolation::Serializable)
            .await?;
        Ok(files)
    }
}

fn unfit(file: &StoredFile, table: &Table, cause: String) -> Error {
    Error::Data(format!(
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
        has_unmarked_text: false,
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
            .map_err(|cause| Error::at(&self.file.location, ErrorCause::Data, cause))?;
        let columns = arrow_schema(schema, Form::Stored)?.fields().clone();
        let given = (self.folder_values(table, &columns))
            .map_err(|cause| unfit(&self.file, table, cause))?;
        if self.fit.is_looser || self.fit.has_unmarked_text {
            self.check_values(table, &bare, &columns, &summary).await?;
        }
        let partition = self.partition(table, &bare, &columns, &given).await?;
        self.check_folders(table, &columns, &partition)?;
        described(partition, &summary)
    }

    /// Where both the rows and a folder give a partition's value, they must agree.
    fn check_folders(&self, table: &Table, columns: &Fields, partition: &Struct) -> Result<()> {
        let (folders, spec) = (
            hive::folders(&self.file.location),
            table.metadata.default_partition_spec(),
        );
        let fields = table.metadata.current_schema().as_struct().fields();
        for (place, by) in spec.fields().iter().enumerate() {
            if by.transform == Transform::Identity
                && let Some((field, column)) = fields
                    .iter()
                    .zip(columns)
                    .find(|(field, _)| field.id == by.source_id)
                && let Some(of_type) = field.field_type.as_primitive_type()
                && let Some(Ok(given)) =
                    folder_of(&folders, &field.name).map(|folder| folder.value_for(column))
                && values::from_array(of_type, &given, 0)?.as_ref() != value_of(partition, place)
            {
                let cause = format!("its rows and its folder differ in {}", field.name);
                return Err(unfit(&self.file, table, cause));
            }
        }
        Ok(())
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
        let is_lacking = |folder: &&Folder| {
            let mut columns = schema.as_struct().fields().iter().zip(&values);
            columns.any(|(field, value)| {
                field.name.to_lowercase() == folder.column.to_lowercase()
                    && value.is_none()
                    && !self.fit.found.contains(&field.id)
            })
        };
        match unexplained.first().or(folders.iter().find(is_lacking)) {
            Some(Folder { column, .. }) => Err(format!(
                "the value of its folder {column}=… would be lost; partition the table by a column {column}"
            )),
            None => Ok(values),
        }
    }

    /// Reads the columns that the footer does not show to be UTF-8, or free of forbidden nulls.
    async fn check_values(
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
                let is_text = field.field_type.as_primitive_type() == Some(&PrimitiveType::String);
                field.field_type.is_nested()
                    || field.required && !is_full(field.id)
                    || is_text && self.fit.has_unmarked_text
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
