//! Compression of page bodies.

use std::cell::RefCell;
use std::io::{self, Read, Write};

use parquet::basic::Compression;

use crate::{Error, Result};

thread_local! {
    // Setting up a context costs about as much as a small page does.
    static ZSTD_IN: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    static ZSTD_OUT: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

/// No LZ4 or Snappy block is this many times smaller than its contents, and few zstd frames are.
const MOST_COMPRESSION: usize = 256;

pub(crate) fn is_usable(codec: Compression) -> bool {
    !matches!(codec, Compression::LZ4 | Compression::LZO)
}

pub(super) fn compress(codec: Compression, body: Vec<u8>) -> Result<Vec<u8>> {
    let compressed = match codec {
        Compression::UNCOMPRESSED => Ok(body),
        Compression::ZSTD(level) => ZSTD_OUT.with_borrow_mut(|zstd| {
            zstd.set_compression_level(level.compression_level())?;
            zstd.compress(&body)
        }),
        Compression::SNAPPY => snap::raw::Encoder::new()
            .compress_vec(&body)
            .map_err(Into::into),
        Compression::GZIP(level) => {
            let level = flate2::Compression::new(level.compression_level());
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), level);
            gzip.write_all(&body).and_then(|()| gzip.finish())
        }
        Compression::BROTLI(level) => {
            let mut brotli =
                brotli::CompressorWriter::new(Vec::new(), 4096, level.compression_level(), 22);
            brotli.write_all(&body).map(|()| brotli.into_inner())
        }
        Compression::LZ4_RAW => Ok(lz4_flex::block::compress(&body)),
        Compression::LZ4 | Compression::LZO => return Err(unsupported(codec)),
    };
    compressed.map_err(|cause| Error::Invalid(format!("cannot compress a page: {cause}")))
}

pub(super) fn decompress(codec: Compression, body: &[u8], size: usize) -> Result<Vec<u8>> {
    fn read(reader: impl Read, size: usize) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        reader
            .take(size as u64 + 1)
            .read_to_end(&mut out)
            .map(|_| out)
    }
    // `size` comes from the file, so much memory is only taken as the contents turn out to be there.
    let is_likely = size <= (body.len() * MOST_COMPRESSION).max(1 << 20);
    let out = match codec {
        _ if size == 0 => Ok(Vec::new()),
        Compression::ZSTD(_) if !is_likely => {
            zstd::Decoder::with_buffer(body).and_then(|zstd| read(zstd, size))
        }
        Compression::SNAPPY | Compression::LZ4_RAW if !is_likely => Ok(Vec::new()),
        Compression::UNCOMPRESSED => Ok(body.to_vec()),
        Compression::ZSTD(_) => ZSTD_IN.with_borrow_mut(|zstd| zstd.decompress(body, size)),
        Compression::SNAPPY => match snap::raw::decompress_len(body) {
            Ok(length) if length != size => Ok(Vec::new()),
            _ => snap::raw::Decoder::new()
                .decompress_vec(body)
                .map_err(Into::into),
        },
        Compression::GZIP(_) => read(flate2::read::MultiGzDecoder::new(body), size),
        Compression::BROTLI(_) => read(brotli::Decompressor::new(body, 4096), size),
        Compression::LZ4_RAW => lz4_flex::block::decompress(body, size).map_err(io::Error::other),
        Compression::LZ4 | Compression::LZO => return Err(unsupported(codec)),
    };
    match out.map_err(Error::damaged)? {
        out if out.len() == size => Ok(out),
        _ => Err(Error::damaged(
            "a page does not decompress to the size in its header",
        )),
    }
}

fn unsupported(codec: Compression) -> Error {
    Error::Unsupported(format!("the {codec} codec"))
}
