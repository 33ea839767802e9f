//! Rules out manifests and files. It only ever removes work: rows are decided by the filter itself.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, UInt64Array, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, cast, sort};
use datafusion::arrow::datatypes::{Int32Type, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::conjunction;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use iceberg::spec::{ManifestFile, PrimitiveLiteral, Schema};
use inlay_iceberg::{FileFilter, LiveFile, Version, partition, types, values};

use super::facts::{Facts, SourceColumn};
use super::predicate::prunes_soundly;

/// A filter on a table's columns, as a test of metadata.
#[derive(Debug)]
pub(crate) struct Pruner {
    predicate: Arc<PruningPredicate>,
    version: Version,
}

impl Pruner {
    /// Returns `None` if these conditions, which must all hold, rule nothing out.
    pub(super) fn new(
        state: &dyn Session,
        version: &Version,
        schema: &SchemaRef,
        conditions: &[Expr],
    ) -> Option<Self> {
        let columns = DFSchema::try_from(schema.clone()).ok()?;
        let physical = conditions
            .iter()
            .filter_map(|condition| state.create_physical_expr(condition.clone(), &columns).ok());
        let sound = conjunction(physical.filter(|condition| prunes_soundly(condition, schema)));
        let predicate = PruningPredicateBuilder::new()
            .with_file_schema(schema.clone())
            .try_build(sound)
            .ok()?;
        (!predicate.always_true()).then(|| Self {
            predicate: Arc::new(predicate),
            version: version.clone(),
        })
    }

    fn keep(&self, containers: &Containers<'_>) -> Vec<bool> {
        // A cast of a bound can overflow where no cast of a row would.
        self.predicate
            .prune(containers)
            .unwrap_or_else(|_| vec![true; containers.count])
    }
}

impl FileFilter for Pruner {
    fn manifests(&self, manifests: &[ManifestFile]) -> Vec<bool> {
        let facts = |source: SourceColumn<'_>, i: usize| {
            source.in_manifest(self.version.table(), &manifests[i])
        };
        self.keep(&Containers {
            schema: self.version.schema(),
            count: manifests.len(),
            rows: None,
            facts: &facts,
        })
    }

    fn files(&self, files: &[Arc<LiveFile>]) -> Vec<bool> {
        let facts =
            |source: SourceColumn<'_>, i: usize| source.in_file(self.version.table(), &files[i]);
        let rows = Arc::new(UInt64Array::from_iter_values(
            files.iter().map(|file| file.rows()),
        ));
        self.keep(&Containers {
            schema: self.version.schema(),
            count: files.len(),
            rows: Some(rows),
            facts: &facts,
        })
    }
}

/// Manifests or files.
struct Containers<'a> {
    schema: &'a Schema,
    count: usize,
    rows: Option<ArrayRef>,
    facts: &'a dyn Fn(SourceColumn<'_>, usize) -> Facts,
}

impl Containers<'_> {
    fn facts(&self, column: &Column) -> Option<(SourceColumn<'_>, Vec<Facts>)> {
        let field = self.schema.as_struct().field_by_name(&column.name)?;
        let source = SourceColumn {
            id: field.id,
            of_type: field.field_type.as_primitive_type()?,
        };
        Some((
            source,
            (0..self.count).map(|i| (self.facts)(source, i)).collect(),
        ))
    }
}

pub(super) fn bounds(
    source: SourceColumn<'_>,
    facts: &[Facts],
    of: fn(&Facts) -> Option<&PrimitiveLiteral>,
) -> Option<ArrayRef> {
    values::to_array(source.of_type, facts.iter().map(of)).ok()
}

impl PruningStatistics for Containers<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.facts(column)
            .and_then(|(source, facts)| bounds(source, &facts, |facts| facts.min.as_ref()))
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.facts(column)
            .and_then(|(source, facts)| bounds(source, &facts, |facts| facts.max.as_ref()))
    }

    fn num_containers(&self) -> usize {
        self.count
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(
            self.facts(column)?
                .1
                .iter()
                .map(|facts| facts.nulls)
                .collect::<UInt64Array>(),
        ))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        self.rows.clone()
    }

    /// False where none of the values is within a container's bounds and buckets. Unlike the
    /// predicate's own test of IN, this has no limit on the number of values.
    fn contained(&self, column: &Column, wanted: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        let (source, facts) = self.facts(column)?;
        let wanted =
            ScalarValue::iter_to_array(wanted.iter().filter(|value| !value.is_null()).cloned())
                .ok()?;
        let wanted = cast(&wanted, &types::arrow_type(source.of_type).ok()?)
            .ok()
            .filter(|w| w.null_count() == 0)?;
        let wanted = sort(&wanted, None).ok()?;
        let (mins, maxes) = (
            bounds(source, &facts, |f| f.min.as_ref())?,
            bounds(source, &facts, |f| f.max.as_ref())?,
        );
        let to_min = make_comparator(&wanted, &mins, SortOptions::default()).ok()?;
        let to_max = make_comparator(&wanted, &maxes, SortOptions::default()).ok()?;
        let transforms: HashSet<_> = facts
            .iter()
            .flat_map(|facts| &facts.buckets)
            .map(|bucket| bucket.0)
            .collect();
        let buckets: Vec<_> = (transforms.into_iter())
            .filter_map(|transform| Some((transform, partition::apply(transform, &wanted).ok()?)))
            .collect();

        let all: Vec<_> = (0..wanted.len()).collect();
        let may_hold = |i: usize| {
            let first = all.partition_point(|&value| mins.is_valid(i) && to_min(value, i).is_lt());
            let end = all.partition_point(|&value| maxes.is_null(i) || to_max(value, i).is_le());
            (first..end).any(|value| {
                facts[i].buckets.iter().all(|(transform, range)| {
                    let of_values = buckets.iter().find(|bucket| bucket.0 == *transform);
                    of_values.is_none_or(|(_, of)| {
                        range.contains(&of.as_primitive::<Int32Type>().value(value))
                    })
                })
            })
        };
        Some(
            (0..self.count)
                .map(|i| (!may_hold(i)).then_some(false))
                .collect(),
        )
    }
}
