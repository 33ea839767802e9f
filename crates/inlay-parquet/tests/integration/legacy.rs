//! The layouts of lists that writers used before there was a standard one.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, RecordBatch};
use arrow::datatypes::Int32Type;
use bytes::Bytes;
use inlay_parquet::{Edits, Fallback, Rewrite, Splice, conform};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::files;

fn lists(rows: &[&[i32]]) -> ArrayRef {
    let rows = rows.iter().map(|row| Some(row.iter().copied().map(Some)));
    Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(rows))
}

/// The rows `[1, 2]`, `[6]`, `[3]` and `[4, 5]`, the first two in one page.
fn write(column: &str) -> Bytes {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {column} }}")).unwrap());
    let properties = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_data_page_row_count_limit(2);
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build())).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut chunk = group.next_column().unwrap().unwrap();
    let typed = chunk.typed::<parquet::data_type::Int32Type>();
    let full = typed.get_descriptor().max_def_level();
    typed
        .write_batch(&[1, 2, 6], Some(&[full; 3]), Some(&[0, 1, 0]))
        .unwrap();
    typed
        .write_batch(&[3, 4, 5], Some(&[full; 3]), Some(&[0, 0, 1]))
        .unwrap();
    chunk.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap().into()
}

#[test]
fn each_old_layout_is_named_as_the_standard_one_and_keeps_its_pages() {
    let layouts = [
        "repeated int32 a;",
        "optional group a (LIST) { repeated int32 array; }",
        "required group a (LIST) { repeated int32 a_tuple; }",
        "optional group a (LIST) { repeated group bag { required int32 array_element; } }",
        "optional group a (LIST) { repeated group list { required int32 item; } }",
    ];
    for column in layouts {
        let (file, mut paths) = (write(column), Vec::new());
        let footer = inlay_parquet::relabel(&files::footer(&file), None, &mut |path, label| {
            paths.push(path.join("."));
            label.id = Some(path.len() as i32);
        });
        assert_eq!(paths, ["a", "a.element"], "{column}");
        let footer = Arc::new(footer.unwrap());
        let schema = inlay_parquet::arrow_metadata(footer.clone())
            .unwrap()
            .schema()
            .clone();
        let typed = |rows| conform(&lists(rows), schema.field(0).data_type()).unwrap();

        let mut edits = Edits::default();
        edits
            .update(0, vec![2].into(), typed(&[&[7, 8, 9]]))
            .unwrap();
        let layout = files::layout(schema.clone(), |_| {});
        let splice = Splice::plan(footer, &layout, edits, Rewrite::Pages).unwrap();
        let made = files::carry_out(&file, splice.row_groups, splice.assembler).unwrap();
        let expected = RecordBatch::try_new(
            schema.clone(),
            vec![typed(&[&[1, 2], &[6], &[7, 8, 9], &[4, 5]])],
        );
        assert_eq!(
            files::read(&made.bytes, &schema),
            expected.unwrap(),
            "{column}"
        );
        assert_eq!(
            (
                made.summary.tally.pages_copied,
                made.summary.tally.pages_rewritten
            ),
            (1, 1),
            "{column}"
        );
    }
}

#[test]
fn a_chunk_whose_page_begins_inside_a_row_is_encoded_whole() {
    let file = write(
        "required group a (LIST) = 1 { repeated group list { required int32 element = 2; } }",
    );
    // The second page's repetition levels go from 0, 0, 1 to 1, 0, 0, which joins 3 to the row [6].
    let levels = [2, 0, 0, 0, 0b11, 0b100];
    let at = file
        .windows(levels.len())
        .position(|bytes| bytes == levels)
        .unwrap();
    let mut bytes = file.to_vec();
    bytes[at + 5] = 0b001;
    let file = Bytes::from(bytes);

    let schema = inlay_parquet::arrow_metadata(Arc::new(files::footer(&file)))
        .unwrap()
        .schema()
        .clone();
    let mut edits = Edits::default();
    edits.delete([1]);
    let made = files::splice(
        &file,
        &files::layout(schema.clone(), |_| {}),
        edits,
        Rewrite::Pages,
    )
    .unwrap();
    assert_eq!(made.summary.fallbacks["a"], Fallback::RowSpansPages);
    let expected = conform(&lists(&[&[1, 2], &[4], &[5]]), schema.field(0).data_type()).unwrap();
    assert_eq!(files::read(&made.bytes, &schema).column(0), &expected);
}
