//! Reads the delta, byte-stream-split and RLE encodings of values through the `parquet` crate.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    AsBytes, BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType,
    Int32Type, Int64Type,
};
use parquet::schema::types::ColumnDescriptor;

use crate::column::values::{Store, Values};
use crate::layout::Leaf;
use crate::{Error, Result};

pub(super) fn decode(
    leaf: &Leaf,
    encoding: Encoding,
    bytes: &[u8],
    count: usize,
) -> Result<Values> {
    let read = match leaf.physical() {
        Physical::BOOLEAN => read::<BoolType>,
        Physical::INT32 => read::<Int32Type>,
        Physical::INT64 => read::<Int64Type>,
        Physical::FLOAT => read::<FloatType>,
        Physical::DOUBLE => read::<DoubleType>,
        Physical::BYTE_ARRAY => read::<ByteArrayType>,
        Physical::FIXED_LEN_BYTE_ARRAY => read::<FixedLenByteArrayType>,
        Physical::INT96 => return Err(Error::Unsupported(format!("INT96 in {encoding}"))),
    };
    let page = Page::DataPage {
        buf: Bytes::copy_from_slice(bytes),
        num_values: count as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    match read(leaf, page, count)? {
        values if values.count() == count => Ok(values),
        _ => Err(Error::damaged(
            "a page holds fewer values than its levels call for",
        )),
    }
}

/// The levels are already decoded, so the page is presented as one of a required column.
fn read<T: DataType>(leaf: &Leaf, page: Page, count: usize) -> Result<Values> {
    let column = &leaf.descriptor;
    let required = ColumnDescriptor::new(column.self_type_ptr(), 0, 0, column.path().clone());
    let mut reader = ColumnReaderImpl::<T>::new(Arc::new(required), Box::new(OnePage(Some(page))));
    let mut typed = Vec::new();
    reader.read_records(count, None, None, &mut typed)?;
    let mut values = Values::new(leaf.width);
    typed.iter().for_each(|value| values.push(value.as_bytes()));
    Ok(values)
}

struct OnePage(Option<Page>);

impl Iterator for OnePage {
    type Item = parquet::errors::Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> parquet::errors::Result<Option<Page>> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> parquet::errors::Result<Option<PageMetadata>> {
        Ok(self.0.as_ref().map(|page| PageMetadata {
            num_rows: None,
            num_levels: Some(page.num_values() as usize),
            is_dict: false,
        }))
    }

    fn skip_next_page(&mut self) -> parquet::errors::Result<()> {
        self.0 = None;
        Ok(())
    }
}
