//! Rules out manifests and files. It only ever removes work: rows are decided by the filter itself.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, UInt64Array, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, cast, concat, sort};
use datafusion::arrow::datatypes::{Int32Type, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::conjunction;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use iceberg::spec::{ManifestFile, PrimitiveLiteral, Schema};
use inlay_iceberg::{FileFilter, Listing, LiveFile, Version, partition, types, values};

use super::facts::{Facts, SourceColumn};
use super::fields;
use super::keys::ColumnKeys;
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
        let (conditions, schema) = fields::as_columns(conditions, version.schema(), schema);
        let schema = &Arc::new(schema);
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

/// Takes the files out of a listing whose bounds and buckets hold none of the keys.
///
/// It tries a few keys first, and then ever more, since in most tables a few keys reach every file.
pub(super) fn prune_by_keys(version: &Version, keys: &ColumnKeys, listing: &mut Listing) {
    let field = &version.schema().as_struct().fields()[keys.column];
    let Some(of_type) = field.field_type.as_primitive_type() else {
        return;
    };
    let source = SourceColumn {
        id: field.id,
        of_type,
    };
    let facts = listing
        .files
        .iter()
        .map(|file| source.in_file(version.table(), file));
    let is_open = |(_, facts): &(usize, Facts)| !keys.or_null || facts.nulls == Some(0);
    let (mut unreached, mut facts): (Vec<_>, Vec<_>) = facts.enumerate().filter(is_open).unzip();
    let (mut rest, mut batches) = (&keys.values[..], 1);
    while !unreached.is_empty() && !rest.is_empty() {
        let some = rest
            .split_off(..batches.min(rest.len()))
            .unwrap_or_default();
        let some = concat(&Vec::from_iter(some.iter().map(AsRef::as_ref)));
        let Some(reached) = some.ok().and_then(|some| may_hold(source, &facts, &some)) else {
            return;
        };
        let pairs = unreached.into_iter().zip(facts).zip(reached);
        (unreached, facts) = pairs
            .filter(|(_, is_reached)| !is_reached)
            .map(|(pair, _)| pair)
            .unzip();
        batches = 16.min(batches * 4);
    }
    let mut places = 0..;
    (listing.files).retain(|_| {
        places
            .next()
            .is_some_and(|at| unreached.binary_search(&at).is_err())
    });
    listing.files_pruned += unreached.len() as u64;
}

/// For each container, whether any of the values is within its bounds and buckets. A NULL is within none.
fn may_hold(source: SourceColumn<'_>, facts: &[Facts], wanted: &ArrayRef) -> Option<Vec<bool>> {
    let nulls = wanted.logical_null_count();
    let wanted = cast(wanted, &types::arrow_type(source.of_type).ok()?).ok();
    let wanted = sort(&wanted.filter(|cast| cast.null_count() == nulls)?, None).ok()?;
    let wanted = wanted.slice(nulls, wanted.len() - nulls);
    let (mins, maxes) = (
        bounds(source, facts, |f| f.min.as_ref())?,
        bounds(source, facts, |f| f.max.as_ref())?,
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
    let holds_any = |i: usize| {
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
    Some((0..facts.len()).map(holds_any).collect())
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
        let top = self.schema.as_struct().field_by_name(&column.name);
        let field = top.or_else(|| self.schema.field_by_id(fields::field_id(&column.name)?))?;
        let source = SourceColumn {
            id: field.id,
            of_type: field.field_type.as_primitive_type()?,
        };
        let mut facts = Vec::from_iter((0..self.count).map(|i| (self.facts)(source, i)));
        // Writers disagree on whether the field of a NULL struct counts as a NULL.
        (facts.iter_mut().filter(|_| top.is_none())).for_each(|facts| facts.nulls = None);
        Some((source, facts))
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
        let may_hold = may_hold(source, &facts, &wanted)?.into_iter();
        Some(may_hold.map(|may| (!may).then_some(false)).collect())
    }
}
