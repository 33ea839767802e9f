//! Finds damage. [`headers`] is cheap enough for every read, and [`audit`] decodes everything.

mod audit;
mod headers;

pub use self::audit::{Audit, Audited};
pub use self::headers::{check_headers, range_to_check};
