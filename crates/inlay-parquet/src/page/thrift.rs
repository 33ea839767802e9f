//! Steps through Thrift's compact protocol.

use super::input::Input;
use crate::{Error, Result};

pub(crate) const TRUE: u8 = 1;
pub(crate) const FALSE: u8 = 2;
pub(crate) const I32: u8 = 5;
pub(crate) const LIST: u8 = 9;
pub(crate) const STRUCT: u8 = 12;

const MAX_DEPTH: usize = 8;

/// Moves `id` on to the next field of a struct and returns its type, or `None` at the end.
pub(crate) fn next_field(input: &mut Input<'_>, id: &mut i64) -> Result<Option<u8>> {
    let tag = input.byte()?;
    *id = match tag >> 4 {
        _ if tag == 0 => return Ok(None),
        0 => input.zigzag()?,
        delta => id.saturating_add(delta.into()),
    };
    Ok(Some(tag & 0x0f))
}

/// The number of a list's elements, and their type.
pub(crate) fn list_length(input: &mut Input<'_>) -> Result<(u64, u8)> {
    let tag = input.byte()?;
    let length = match tag >> 4 {
        15 => input.varint()?,
        short => short.into(),
    };
    Ok((length, tag & 0x0f))
}

/// Passes over the value of a field.
pub(crate) fn skip(input: &mut Input<'_>, of_type: u8) -> Result<()> {
    skip_field(input, of_type, 0)
}

fn skip_field(input: &mut Input<'_>, of_type: u8, depth: usize) -> Result<()> {
    match of_type {
        TRUE | FALSE => Ok(()),
        _ => skip_value(input, of_type, depth),
    }
}

fn skip_value(input: &mut Input<'_>, of_type: u8, depth: usize) -> Result<()> {
    match of_type {
        _ if depth > MAX_DEPTH => Err(Error::damaged("a header nests too deeply")),
        1..=3 => input.take(1).map(drop),
        4..=6 => input.varint().map(drop),
        7 => input.take(8).map(drop),
        8 => input
            .varint()
            .and_then(|length| input.take(length as usize))
            .map(drop),
        LIST | 10 => {
            let (length, of_type) = list_length(input)?;
            (0..length).try_for_each(|_| skip_value(input, of_type, depth + 1))
        }
        STRUCT => {
            while let Some(of_type) = next_field(input, &mut 0)? {
                skip_field(input, of_type, depth + 1)?;
            }
            Ok(())
        }
        _ => Err(Error::damaged("a header is not Thrift")),
    }
}
