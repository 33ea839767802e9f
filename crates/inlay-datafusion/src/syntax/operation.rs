/// The kind of a statement that writes rows to a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    /// Also an overwrite.
    Insert,
    /// COPY FROM.
    Copy,
    /// CREATE TABLE AS.
    CreateTable,
    Update,
    Delete,
    Truncate,
    Merge,
    /// INSERT with ON CONFLICT, OR REPLACE or OR IGNORE.
    Upsert,
    /// One of the writes of an APPLY CHANGES.
    Apply,
}

impl Operation {
    /// Its name in reports and plans.
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Insert | Self::Upsert => "INSERT",
            Self::Copy => "COPY",
            Self::CreateTable => "CREATE TABLE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Truncate => "TRUNCATE",
            Self::Merge => "MERGE",
            Self::Apply => "APPLY CHANGES",
        }
    }

    /// Whether several source rows may match one row of the target. They all ask the same of it in a DELETE.
    pub(crate) fn allows_repeated_matches(self) -> bool {
        self == Self::Delete
    }
}
