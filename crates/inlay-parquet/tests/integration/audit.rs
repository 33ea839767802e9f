//! Checks all that a file says about its pages against what the `parquet` crate decodes from them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{BoundaryOrder, ConvertedType, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::*;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;

use crate::files::footer;

/// A repetition level, a definition level and the bytes of the value, if there is one.
pub(crate) type Cell = (i16, i16, Option<Vec<u8>>);
pub(crate) type Row = Vec<Cell>;

/// A value in the order of its column.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
enum Key {
    Integer(i128),
    Real(f64),
    Bytes(Vec<u8>),
}

fn key(column: &ColumnDescriptor, bytes: &[u8]) -> Key {
    match column.physical_type() {
        Physical::INT32 => Key::Integer(i32::from_le_bytes(bytes.try_into().unwrap()).into()),
        Physical::INT64 => Key::Integer(i64::from_le_bytes(bytes.try_into().unwrap()).into()),
        Physical::FLOAT => Key::Real(f32::from_le_bytes(bytes.try_into().unwrap()).into()),
        Physical::DOUBLE => Key::Real(f64::from_le_bytes(bytes.try_into().unwrap())),
        _ if column.converted_type() == ConvertedType::DECIMAL => {
            let mut high = [0; 16];
            high[..bytes.len()].copy_from_slice(bytes);
            Key::Integer(i128::from_be_bytes(high) >> (128 - 8 * bytes.len()))
        }
        _ => Key::Bytes(bytes.to_vec()),
    }
}

fn pages(file: &Bytes, chunk: &ColumnChunkMetaData) -> Box<dyn PageReader> {
    Box::new(SerializedPageReader::new(Arc::new(file.clone()), chunk, 0, None).unwrap())
}

pub(crate) fn chunk_rows(file: &Bytes, chunk: &ColumnChunkMetaData) -> Vec<Row> {
    fn typed<T: DataType>(file: &Bytes, chunk: &ColumnChunkMetaData) -> Vec<Row> {
        let mut reader = ColumnReaderImpl::<T>::new(chunk.column_descr_ptr(), pages(file, chunk));
        let (mut definition, mut repetition, mut values) = (vec![], vec![], vec![]);
        let (.., cells) = reader
            .read_records(
                1 << 20,
                Some(&mut definition),
                Some(&mut repetition),
                &mut values,
            )
            .unwrap();
        let mut values = values.iter().map(|value| value.as_bytes().to_vec());
        let mut rows: Vec<Row> = Vec::new();
        for cell in 0..cells {
            let [repeat, define] =
                [&repetition, &definition].map(|l| l.get(cell).copied().unwrap_or(0));
            if repeat == 0 {
                rows.push(Vec::new());
            }
            let value =
                (define == chunk.column_descr().max_def_level()).then(|| values.next().unwrap());
            rows.last_mut().unwrap().push((repeat, define, value));
        }
        rows
    }
    match chunk.column_type() {
        Physical::BOOLEAN => typed::<BoolType>(file, chunk),
        Physical::INT32 => typed::<Int32Type>(file, chunk),
        Physical::INT64 => typed::<Int64Type>(file, chunk),
        Physical::INT96 => typed::<Int96Type>(file, chunk),
        Physical::FLOAT => typed::<FloatType>(file, chunk),
        Physical::DOUBLE => typed::<DoubleType>(file, chunk),
        Physical::BYTE_ARRAY => typed::<ByteArrayType>(file, chunk),
        Physical::FIXED_LEN_BYTE_ARRAY => typed::<FixedLenByteArrayType>(file, chunk),
    }
}

/// The bytes and the rows of each page of a chunk, by the offset index.
pub(crate) fn locations(
    footer: &ParquetMetaData,
    group: usize,
    leaf: usize,
) -> Vec<(Range<u64>, Range<usize>)> {
    let pages = footer.offset_index().unwrap()[group][leaf].page_locations();
    let ends = pages
        .iter()
        .skip(1)
        .map(|page| page.first_row_index)
        .chain([footer.row_group(group).num_rows()]);
    (pages.iter().zip(ends))
        .map(|(page, end)| {
            let start = page.offset as u64;
            (
                start..start + page.compressed_page_size as u64,
                page.first_row_index as usize..end as usize,
            )
        })
        .collect()
}

/// What some rows really hold.
struct Truth {
    cells: usize,
    nulls: usize,
    has_nan: bool,
    range: Option<(Key, Key)>,
    longest: usize,
    value_bytes: i64,
    histograms: [Vec<i64>; 2],
}

impl Truth {
    fn of(column: &ColumnDescriptor, rows: &[Row]) -> Self {
        let cells = || rows.iter().flatten();
        let values = || cells().filter_map(|cell| cell.2.as_ref());
        let (mut keys, nans): (Vec<_>, Vec<_>) = values()
            .map(|value| key(column, value))
            .partition(|key| key.partial_cmp(key).is_some());
        keys.sort_by(|a, b| a.partial_cmp(b).unwrap());
        let histogram = |max: i16, level: fn(&Cell) -> i16| {
            (0..=max)
                .map(|l| cells().filter(|cell| level(cell) == l).count() as i64)
                .collect()
        };
        Self {
            cells: cells().count(),
            nulls: cells().count() - values().count(),
            has_nan: !nans.is_empty(),
            range: keys.first().cloned().zip(keys.last().cloned()),
            longest: values().map(Vec::len).max().unwrap_or(0),
            value_bytes: values().map(|value| value.len() as i64).sum(),
            histograms: [
                histogram(column.max_rep_level(), |cell| cell.0),
                histogram(column.max_def_level(), |cell| cell.1),
            ],
        }
    }

    fn check_bounds(&self, (min, max): &(Key, Key), exact: [bool; 2]) {
        let Some((least, greatest)) = &self.range else {
            return assert!(self.has_nan, "bounds of no values");
        };
        assert!(
            min <= least && max >= greatest,
            "{min:?}..{max:?} misses {least:?}..{greatest:?}"
        );
        assert!(
            !(exact[0] || self.longest <= 60) || min == least,
            "{min:?} is not {least:?}"
        );
        assert!(
            !(exact[1] || self.longest <= 60) || max == greatest,
            "{max:?} is not {greatest:?}"
        );
    }

    fn check_sizes(&self, histograms: [Option<&[i64]>; 2], value_bytes: Option<i64>) {
        for (claimed, real) in histograms.iter().zip(&self.histograms) {
            assert!(
                claimed.is_none_or(|claimed| claimed == real),
                "{claimed:?} is not {real:?}"
            );
        }
        assert!(value_bytes.is_none_or(|bytes| bytes == self.value_bytes));
    }
}

/// Audits a file. If `ours`, it must also have all the statistics and indexes that we write.
pub(crate) fn audit(file: &Bytes, ours: bool) {
    let footer = footer(file);
    assert!(!ours || footer.offset_index().is_some() || footer.num_row_groups() == 0);
    for (group, metadata) in footer.row_groups().iter().enumerate() {
        for (leaf, chunk) in metadata.columns().iter().enumerate() {
            let rows = chunk_rows(file, chunk);
            assert_eq!(rows.len() as i64, metadata.num_rows());
            let truth = Truth::of(chunk.column_descr(), &rows);
            audit_statistics(chunk, &truth, ours);
            let page_cells = audit_headers(file, chunk);
            if let Some(filter) = Sbbf::read_from_column_chunk(chunk, file).unwrap() {
                let mut values = rows.iter().flatten().filter_map(|cell| cell.2.as_ref());
                assert!(
                    values.all(|value| filter.check(value)),
                    "the bloom filter lacks a value"
                );
            }
            if footer.offset_index().is_some() {
                let indexed = audit_page_index(&footer, group, leaf, &rows, &page_cells, ours);
                assert!(!ours || indexed != truth.has_nan);
            }
        }
    }
}

fn audit_statistics(chunk: &ColumnChunkMetaData, truth: &Truth, ours: bool) {
    assert_eq!(chunk.num_values(), truth.cells as i64);
    let histograms = [
        chunk.repetition_level_histogram(),
        chunk.definition_level_histogram(),
    ];
    truth.check_sizes(
        histograms.map(|h| h.map(|h| h.values())),
        chunk.unencoded_byte_array_data_bytes(),
    );
    let Some(statistics) = chunk.statistics() else {
        return assert!(!ours);
    };
    assert_eq!(statistics.null_count_opt(), Some(truth.nulls as u64));
    match statistics.min_bytes_opt().zip(statistics.max_bytes_opt()) {
        Some((min, max)) => truth.check_bounds(
            &(
                key(chunk.column_descr(), min),
                key(chunk.column_descr(), max),
            ),
            [statistics.min_is_exact(), statistics.max_is_exact()],
        ),
        None => assert!(!ours || truth.range.is_none() || truth.has_nan),
    }
}

/// Checks the encodings, and returns the number of cells in each data page.
fn audit_headers(file: &Bytes, chunk: &ColumnChunkMetaData) -> Vec<usize> {
    let (mut counts, mut cells, mut bodies) = (BTreeMap::new(), Vec::new(), 0);
    for page in pages(file, chunk).map(Result::unwrap) {
        assert!(chunk.encodings().any(|listed| listed == page.encoding()));
        *counts
            .entry((page.page_type(), page.encoding()))
            .or_insert(0) += 1;
        cells.extend(page.is_data_page().then_some(page.num_values() as usize));
        bodies += page.buffer().len() as i64;
    }
    let header_bytes = (chunk.uncompressed_size() - bodies) / counts.values().sum::<i32>() as i64;
    assert!(
        (12..200).contains(&header_bytes),
        "the uncompressed size is off"
    );
    let listed = chunk.page_encoding_stats().unwrap().iter();
    let mut claimed = BTreeMap::new();
    listed.for_each(|pages| {
        *claimed
            .entry((pages.page_type, pages.encoding))
            .or_insert(0) += pages.count
    });
    assert_eq!(claimed, counts);
    cells
}

/// Returns whether the chunk has a column index.
fn audit_page_index(
    footer: &ParquetMetaData,
    group: usize,
    leaf: usize,
    rows: &[Row],
    page_cells: &[usize],
    ours: bool,
) -> bool {
    let chunk = footer.row_group(group).column(leaf);
    let column = chunk.column_descr();
    let index = footer
        .column_index()
        .map_or(&ColumnIndexMetaData::NONE, |all| &all[group][leaf]);
    let value_bytes = footer.offset_index().unwrap()[group][leaf].unencoded_byte_array_data_bytes();
    let pages = locations(footer, group, leaf);
    assert_eq!(pages.len(), page_cells.len());
    let (mut offset, mut ranges) = (chunk.data_page_offset() as u64, Vec::new());
    for (page, (bytes, page_rows)) in pages.into_iter().enumerate() {
        assert_eq!(bytes.start, offset);
        offset = bytes.end;
        let truth = Truth::of(column, &rows[page_rows]);
        assert_eq!(truth.cells, page_cells[page]);
        if index.null_counts().is_some() {
            assert_eq!(index.null_count(page), Some(truth.nulls as i64));
            // The `parquet` crate's writer gets this wrong for lists, and a copied chunk keeps its index.
            if ours || column.max_rep_level() == 0 {
                assert_eq!(index.is_null_page(page), truth.nulls == truth.cells);
            }
            let histograms = [
                index.repetition_level_histogram(page),
                index.definition_level_histogram(page),
            ];
            truth.check_sizes(histograms, value_bytes.map(|bytes| bytes[page]));
            if let Some([min, max]) = page_bounds(index, page) {
                ranges.push((key(column, &min), key(column, &max)));
                truth.check_bounds(ranges.last().unwrap(), [false; 2]);
            }
        }
    }
    assert_eq!(offset, chunk.byte_range().0 + chunk.byte_range().1);
    let ascends = ranges.is_sorted_by(|a, b| a.0 <= b.0 && a.1 <= b.1);
    let descends = ranges.is_sorted_by(|a, b| a.0 >= b.0 && a.1 >= b.1);
    match index.get_boundary_order() {
        Some(BoundaryOrder::ASCENDING) => assert!(ascends),
        Some(BoundaryOrder::DESCENDING) => assert!(descends),
        Some(BoundaryOrder::UNORDERED) => assert!(!ours || !ascends && !descends),
        None => return false,
    }
    true
}

fn page_bounds(index: &ColumnIndexMetaData, page: usize) -> Option<[Vec<u8>; 2]> {
    macro_rules! of {
        ($index:expr) => {
            Some([$index.min_value(page)?, $index.max_value(page)?].map(|v| v.as_bytes().to_vec()))
        };
    }
    match index {
        ColumnIndexMetaData::BOOLEAN(index) => of!(index),
        ColumnIndexMetaData::INT32(index) => of!(index),
        ColumnIndexMetaData::INT64(index) => of!(index),
        ColumnIndexMetaData::FLOAT(index) => of!(index),
        ColumnIndexMetaData::DOUBLE(index) => of!(index),
        ColumnIndexMetaData::BYTE_ARRAY(index)
        | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => of!(index),
        _ => None,
    }
}
