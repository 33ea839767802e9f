//! Turns the bytes of a text file into UTF-8, with one call of `encoding_rs` for each chunk.
//!
//! Around that call is only what the manual promises: a file that is not UTF-8 is read in a guessed
//! encoding, with a warning, and a byte that the encoding lacks is an error and is never replaced.

use std::collections::HashSet;
use std::io::{self, BufRead, Cursor, ErrorKind, Read};
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::file::read_up_to;
use crate::{Bytes, File};

const CHUNK_BYTES: usize = 256 << 10;

/// With fewer different bytes than this outside ASCII, a detector's guess at an old encoding is chance.
const ENOUGH_TO_GUESS: usize = 8;

pub(super) struct Decoded {
    bytes: Bytes,
    /// Is told of an encoding that was guessed.
    warns_of: Option<Arc<dyn File>>,
    /// Absent for as long as all was ASCII, which may be most of a large file.
    decoder: Option<Decoder>,
    text: Cursor<Vec<u8>>,
    is_start: bool,
    /// How the file ends, once `text` is the last of it.
    end: Option<Result<(), String>>,
}

impl Decoded {
    pub(super) fn new(
        bytes: Bytes,
        encoding: Option<&'static Encoding>,
        warns_of: Option<Arc<dyn File>>,
    ) -> Self {
        Self {
            bytes,
            warns_of,
            decoder: encoding.map(Encoding::new_decoder),
            text: Cursor::default(),
            is_start: true,
            end: None,
        }
    }

    fn next_text(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let is_start = std::mem::take(&mut self.is_start);
        let mut is_last = self.read_chunk(&mut chunk)?;
        if self.decoder.is_none() && (!chunk.is_ascii() || is_start && chunk.contains(&0)) {
            // The first such byte may be the last of its chunk, and alone tells nothing.
            is_last = is_last || self.read_chunk(&mut chunk)?;
            let encoding = guess(&chunk, is_start, is_last);
            if let Some(file) = &self.warns_of
                && encoding.output_encoding() != UTF_8
            {
                let name = encoding.name();
                file.warn(format_args!(
                    "it is not UTF-8, and is read as {name}; the option encoding changes that"
                ));
            }
            self.decoder = Some(match is_start {
                true => encoding.new_decoder(),
                false => encoding.new_decoder_without_bom_handling(),
            });
        }
        self.end = is_last.then_some(Ok(()));
        let Some(decoder) = &mut self.decoder else {
            return Ok(chunk);
        };
        let room = decoder.max_utf8_buffer_length_without_replacement(chunk.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        let (result, _) = decoder.decode_to_string_without_replacement(&chunk, &mut text, is_last);
        if result != DecoderResult::InputEmpty {
            let name = decoder.encoding().name();
            self.end = Some(Err(format!(
                "this is not {name}; name the file's encoding, as in encoding 'windows-1252'"
            )));
        }
        Ok(text.into_bytes())
    }

    /// Returns whether the file has ended.
    fn read_chunk(&mut self, chunk: &mut Vec<u8>) -> io::Result<bool> {
        Ok(read_up_to(&mut self.bytes, CHUNK_BYTES, chunk)? < CHUNK_BYTES)
    }
}

fn guess(sample: &[u8], is_start: bool, is_all: bool) -> &'static Encoding {
    match sample {
        [1..=255, 0, ..] if is_start => return UTF_16LE,
        [0, 1..=255, ..] if is_start => return UTF_16BE,
        _ => {}
    }
    // Mostly UTF-8 is UTF-8 with damage, which must be an error and not garble the rest.
    let (good, bad) = sample.utf8_chunks().fold((0, 0), |(good, bad), part| {
        (
            good + part.valid().chars().filter(|c| !c.is_ascii()).count(),
            bad + usize::from(!part.invalid().is_empty()),
        )
    });
    let whole_lines = sample
        .iter()
        .rposition(|&byte| byte == b'\n' && !is_all)
        .map_or(sample, |end| &sample[..end]);
    let detected = csv_nose::detect_encoding(whole_lines);
    match Encoding::for_label(detected.name.as_bytes()) {
        Some(encoding) if detected.has_bom && is_start => encoding,
        _ if good >= bad => UTF_8,
        Some(encoding)
            if sample
                .iter()
                .filter(|byte| !byte.is_ascii())
                .collect::<HashSet<_>>()
                .len()
                >= ENOUGH_TO_GUESS =>
        {
            encoding
        }
        _ => WINDOWS_1252,
    }
}

impl BufRead for Decoded {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.text.position() == self.text.get_ref().len() as u64 {
            match &self.end {
                None => self.text = Cursor::new(self.next_text()?),
                Some(Ok(())) => break,
                Some(Err(cause)) => return Err(io::Error::new(ErrorKind::InvalidData, &**cause)),
            }
        }
        self.text.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.text.consume(count);
    }
}

impl Read for Decoded {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?
            .read(into)
            .inspect(|&count| self.consume(count))
    }
}
