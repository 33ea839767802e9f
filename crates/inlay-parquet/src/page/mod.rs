//! The bytes of one page.
//!
//! The `parquet` crate keeps its page headers and its RLE coder private, and writes no checksums,
//! so [`header`], [`hybrid`] and [`plain`] are our own. New pages are always v1 pages, PLAIN or
//! dictionary-encoded. The [`rare`] encodings are only read. A [`lookup`] reads single rows of a page.

pub(crate) mod codec;
pub(crate) mod decode;
mod delta;
pub(crate) mod encode;
pub(crate) mod header;
mod hybrid;
pub(crate) mod input;
pub(crate) mod lookup;
mod plain;
mod rare;
pub(crate) mod summary;
pub(crate) mod thrift;
