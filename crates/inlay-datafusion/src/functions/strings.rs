//! Strings, and their encodings and digests.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, ListBuilder, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::functions::encoding::expr_fn::{decode, encode};
use datafusion::functions::string::expr_fn::{
    ascii, chr, ends_with, levenshtein, lower, octet_length, repeat, starts_with, upper,
};
use datafusion::functions::unicode::expr_fn::strpos;
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit};
use datafusion_spark::function::{hash, map, math, string, url};

use super::printf::PRINTF;
use super::{patterns, text_field, texts, texts_field};
use crate::Result;
use crate::semantics::expansion::{Call, Definition, define};
use crate::semantics::kernel::{Kernel, nullable, on_arrays};
use crate::semantics::time;
use crate::semantics::types::sql_type;

pub(super) static DEFINITIONS: &[Definition] = &[
    define("lcase", "text", "The text in lower case.", |call| {
        Ok(lower(call.text(0)?))
    }),
    define("ucase", "text", "The text in upper case.", |call| {
        Ok(upper(call.text(0)?))
    }),
    define(
        "char",
        "code",
        "The character with this code point, as chr.",
        |call| Ok(chr(call.integer(0)?)),
    ),
    define(
        "codepoint unicode ord",
        "text",
        "The code point of the first character, as ascii.",
        |call| Ok(ascii(call.text(0)?)),
    ),
    define(
        "editdistance levenshtein_distance",
        "a, b",
        "The edits that turn one text into the other, as levenshtein.",
        |call| Ok(levenshtein(call.text(0)?, call.text(1)?)),
    ),
    define("space", "count", "So many spaces.", |call| {
        Ok(repeat(lit(" "), call.integer(0)?))
    }),
    define(
        "startswith",
        "text, start",
        "Whether the text starts so.",
        |call| Ok(starts_with(call.text(0)?, call.text(1)?)),
    ),
    define(
        "endswith",
        "text, end",
        "Whether the text ends so.",
        |call| Ok(ends_with(call.text(0)?, call.text(1)?)),
    ),
    define(
        "locate charindex",
        "part, text [, from]",
        "The position of the part in the text, counted from 1, or 0 if it is not there.",
        |call| match call.has(2) {
            true => Ok(LOCATE.call([call.text(0)?, call.text(1)?, call.integer(2)?])),
            false => Ok(cast(strpos(call.text(1)?, call.text(0)?), DataType::Int64)),
        },
    ),
    define(
        "split string_split str_split",
        "text, separator [, most]",
        "The parts of the text between its separators, as a list. The separator is not a regular expression.",
        |call| Ok(SPLIT.call([call.text(0)?, call.text(1)?, call.integer_or(2, -1)?])),
    ),
    define(
        "str_to_map split_to_map",
        "text [, between_pairs [, within_pair]]",
        "A map of the pairs in a text such as 'a:1,b:2'.",
        |call| Ok(map::str_to_map().call(plain_texts(call)?)),
    ),
    define(
        "printf format_string",
        "pattern, ...",
        "The values as text, by a pattern with %s, %d, %.2f, %e, %x and %o, which take flags and widths.",
        |call| Ok(formatted(call, call.text(0)?)),
    ),
    define(
        "format",
        "pattern, ...",
        "The values as text, by a constant pattern with {} and {:.2f}, or else by one of printf.",
        |call| {
            let pattern = call.constant(0)?;
            let translated = patterns::of_braces(pattern)?;
            Ok(formatted(
                call,
                lit(translated.as_deref().unwrap_or(pattern)),
            ))
        },
    ),
    define(
        "strlen",
        "text",
        "The number of bytes in the text.",
        |call| Ok(cast(octet_length(call.text(0)?), DataType::Int64)),
    ),
    define("to_varchar", "value", "The value cast to STRING.", |call| {
        Ok(cast(call.any(0), DataType::Utf8))
    }),
    define(
        "soundex",
        "text",
        "The Soundex code of an English name.",
        |call| Ok(string::soundex().call(plain_texts(call)?)),
    ),
    define("typeof", "value", "The name of the value's type.", |call| {
        Ok(TYPE_OF.call([call.any(0)]))
    }),
    define("to_utf8", "text", "The bytes of a text.", |call| {
        Ok(cast(call.text(0)?, DataType::Binary))
    }),
    define(
        "from_utf8",
        "bytes",
        "The text of bytes in UTF-8.",
        |call| Ok(cast(bytes(call)?, DataType::Utf8)),
    ),
    define(
        "base64 to_base64 base64_encode",
        "bytes",
        "Bytes or a text in base64, with padding.",
        |call| Ok(encode(bytes(call)?, lit("base64pad"))),
    ),
    define(
        "unbase64 from_base64 base64_decode_binary",
        "text",
        "The bytes of a text in base64.",
        |call| Ok(decode(call.text(0)?, lit("base64"))),
    ),
    define(
        "base64_decode_string",
        "text",
        "The text of a text in base64.",
        |call| Ok(cast(decode(call.text(0)?, lit("base64")), DataType::Utf8)),
    ),
    define(
        "hex hex_encode",
        "value",
        "An integer, bytes or a text in hexadecimal digits, in upper case.",
        |call| {
            let value = match call.type_of(0).is_integer() {
                true => cast(call.any(0), DataType::Int64),
                false => bytes(call)?,
            };
            Ok(math::hex().call(vec![value]))
        },
    ),
    define(
        "unhex from_hex",
        "text",
        "The bytes of hexadecimal digits, or NULL if the text has other characters.",
        |call| Ok(math::unhex().call(plain_texts(call)?)),
    ),
    define(
        "sha1 sha",
        "bytes",
        "The SHA-1 digest of bytes or a text, in hexadecimal digits.",
        |call| Ok(hash::sha1().call(vec![bytes(call)?])),
    ),
    define(
        "sha2",
        "bytes [, bits]",
        "The SHA-2 digest in hexadecimal digits, with 224, 256, 384 or 512 bits. The default is 256.",
        |call| match call.integer_or(1, 256)? {
            Expr::Literal(ScalarValue::Int64(Some(bits @ (0 | 224 | 256 | 384 | 512))), _) => {
                Ok(hash::sha2().call(vec![bytes(call)?, lit(bits as i32)]))
            }
            _ => call.refuse(1, "must be 224, 256, 384 or 512"),
        },
    ),
    define("crc32", "bytes", "The CRC-32 of bytes or a text.", |call| {
        Ok(hash::crc32().call(vec![bytes(call)?]))
    }),
    define(
        "url_encode",
        "text",
        "The text as a form encodes it, with + for a space.",
        |call| Ok(url::url_encode().call(plain_texts(call)?)),
    ),
    define("url_decode", "text", "Undoes url_encode.", |call| {
        Ok(url::url_decode().call(plain_texts(call)?))
    }),
    define(
        "parse_url",
        "url, part [, key]",
        "The 'PROTOCOL', 'HOST', 'PATH', 'QUERY' or 'REF' of a URL, or one key of its query.",
        |call| Ok(url::parse_url().call(plain_texts(call)?)),
    ),
];

pub(super) static KERNELS: &[Kernel] = &[LOCATE, PRINTF, SPLIT, TYPE_OF];

/// The functions of `datafusion-spark` that the definitions call.
pub(super) fn from_spark() -> [Arc<ScalarUDF>; 10] {
    [
        hash::crc32(),
        hash::sha1(),
        hash::sha2(),
        map::str_to_map(),
        math::hex(),
        math::unhex(),
        string::soundex(),
        url::parse_url(),
        url::url_decode(),
        url::url_encode(),
    ]
}

const LOCATE: Kernel = Kernel::of_call(
    "locate",
    |_| nullable(DataType::Int64),
    |call| on_arrays(&call, locate),
);

/// DataFusion's `string_to_array` finds no part in an empty text.
const SPLIT: Kernel = Kernel::of_call("split", texts_field, |call| on_arrays(&call, split));

/// The type is only final when the plan runs.
const TYPE_OF: Kernel = Kernel::of_call("typeof", text_field, |call| {
    Ok(ScalarValue::Utf8View(Some(sql_type(&call.arg_fields[0]))).into())
});

/// All arguments, in the one type of strings that each of Spark's functions takes.
fn plain_texts(call: &Call<'_>) -> Result<Vec<Expr>> {
    let plain = |place| Ok(cast(call.text(place)?, DataType::Utf8));
    (0..call.args.len()).map(plain).collect()
}

/// The first argument. A string stands for its bytes.
fn bytes(call: &Call<'_>) -> Result<Expr> {
    let fits = |of: &DataType| of.is_string() || of.is_binary();
    let value = call.typed(0, "a string or BINARY", fits, DataType::Binary)?;
    Ok(cast(value, DataType::Binary))
}

fn formatted(call: &Call<'_>, pattern: Expr) -> Expr {
    let values = (call.args[1..].iter()).map(|value| cast(value.clone(), DataType::Utf8));
    PRINTF.call([pattern].into_iter().chain(values).collect::<Vec<_>>())
}

fn locate(args: &[ArrayRef]) -> Result<ArrayRef> {
    let (parts, wholes) = (texts(&args[0])?, texts(&args[1])?);
    let starts = time::cast(&args[2], &DataType::Int64)?;
    let find = |part: &str, whole: &str, start: i64| {
        let rest = from_position(whole, start)?;
        Some(start + rest[..rest.find(part)?].chars().count() as i64)
    };
    let rows = (parts.iter().zip(&wholes)).zip(starts.as_primitive::<Int64Type>());
    let found = rows.map(|((part, whole), start)| Some(find(part?, whole?, start?).unwrap_or(0)));
    Ok(Arc::new(found.collect::<Int64Array>()))
}

/// The text from a character on, counted from 1. `None` if it has no such position.
pub(super) fn from_position(text: &str, position: i64) -> Option<&str> {
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    Some(&text[starts.nth(usize::try_from(position).ok()?.checked_sub(1)?)?..])
}

/// An empty separator gives the characters, as in DuckDB. A limit below 1 is none, as in Spark.
fn split(args: &[ArrayRef]) -> Result<ArrayRef> {
    let (wholes, separators) = (texts(&args[0])?, texts(&args[1])?);
    let limits = time::cast(&args[2], &DataType::Int64)?;
    let mut lists = ListBuilder::new(StringBuilder::new());
    let rows = (wholes.iter().zip(&separators)).zip(limits.as_primitive::<Int64Type>());
    for row in rows {
        let ((Some(whole), Some(separator)), Some(limit)) = row else {
            lists.append_null();
            continue;
        };
        let limit = usize::try_from(limit).ok().filter(|limit| *limit > 0);
        match (separator, limit) {
            _ if whole.is_empty() => lists.append_value([Some("")]),
            ("", Some(_)) => return exec_err!("split takes no limit with an empty separator"),
            ("", None) => lists.append_value(whole.split_inclusive(|_| true).map(Some)),
            _ => lists.append_value(
                whole
                    .splitn(limit.unwrap_or(usize::MAX), separator)
                    .map(Some),
            ),
        }
    }
    Ok(Arc::new(lists.finish()))
}
