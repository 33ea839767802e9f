//! Inlay's statements, with their names still as they were written.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::format::ExplainStatementOptions;
use datafusion::sql::parser::CopyToStatement;
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Ident, ObjectName, Query, SelectItem, TableFactor, TableWithJoins, With,
};
use iceberg::spec::Transform;
use inlay_iceberg::catalog::Kind;

use crate::syntax::copy::{FileClause, Load};
use crate::syntax::literals::LiteralRows;
use crate::syntax::operation::Operation;
use crate::syntax::refs::RefClause;

/// A column, or a field inside one.
pub(crate) type Path = Vec<Ident>;

#[derive(Debug, Clone)]
pub(crate) enum Statement {
    Query(Box<Query>),
    /// COPY TO. Its target is the path of the clause.
    Copy(CopyToStatement, Box<FileClause>),
    Write(Box<Write>),
    /// A write with a RETURNING clause.
    Returning(Box<Write>, Returning),
    Apply(Box<ApplyChanges>),
    Explain(ExplainStatementOptions, Box<Statement>),
    Define(Definition),
    Call {
        procedure: ObjectName,
        arguments: Vec<(Option<Ident>, Expr)>,
    },
    Show(Show),
    Assert {
        condition: Box<Expr>,
        message: Option<String>,
    },
    Use(ObjectName),
    Local(Local),
    /// The SET of a snapshot property, or without a value its RESET.
    SnapshotProperty(String, Option<Box<Expr>>),
    Begin,
    Commit,
    Rollback,
    /// Something that only DataFusion knows. The flag tells whether it is about a setting.
    Foreign {
        is_setting: bool,
    },
}

/// A statement about what only the session knows.
#[derive(Debug, Clone)]
pub(crate) enum Local {
    /// Without a value it is RESET VARIABLE.
    SetVariable(Ident, Option<Box<Expr>>),
    CreateMacro(Ident, Existing, Arc<Macro>),
    DropMacro {
        name: Ident,
        if_exists: bool,
    },
}

/// An expression with parameters, some of which may have a default.
#[derive(Debug)]
pub(crate) struct Macro {
    pub(crate) parameters: Vec<(Ident, Option<Expr>)>,
    pub(crate) body: Expr,
}

#[derive(Debug, Clone)]
pub(crate) struct Returning {
    /// What the target is called in the items.
    pub(crate) alias: Option<Ident>,
    pub(crate) items: Vec<SelectItem>,
}

/// A statement that writes rows.
#[derive(Debug, Clone)]
pub(crate) struct Write {
    pub(crate) with: Option<With>,
    pub(crate) table: ObjectName,
    pub(crate) kind: WriteKind,
}

#[derive(Debug, Clone)]
pub(crate) enum WriteKind {
    Create(CreateTable, Box<Query>),
    Insert(Insert),
    /// COPY FROM
    Load(Box<Load>),
    Change(Box<Change>),
}

#[derive(Debug, Clone)]
pub(crate) struct Insert {
    pub(crate) columns: Vec<Ident>,
    pub(crate) matching: Matching,
    pub(crate) evolve_schema: bool,
    /// `PARTITION (column [= value], ...)`
    pub(crate) partition: Vec<(Ident, Option<Expr>)>,
    pub(crate) overwrite: Overwrite,
    pub(crate) rows: NewRows,
}

/// How the columns of a source are paired with those of a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Matching {
    ByPosition,
    /// The source may lack columns of the table, but has no others.
    ByName,
}

/// What an INSERT takes its rows from.
#[derive(Debug, Clone)]
pub(crate) enum NewRows {
    Query(Box<Query>),
    Literals(Arc<LiteralRows>),
    /// `DEFAULT VALUES`
    Defaults,
}

#[derive(Debug, Clone)]
pub(crate) enum Overwrite {
    Nothing,
    /// The partitions that are written to.
    Dynamic,
    /// Those that have the values of the PARTITION clause.
    Static,
    /// `REPLACE WHERE`
    Where(Box<Expr>),
    /// The rows that have the keys of new ones.
    Keys(Box<OnConflict>),
}

/// `ON CONFLICT`, `OR REPLACE` or `OR IGNORE`.
#[derive(Debug, Clone)]
pub(crate) struct OnConflict {
    /// What the target is called in the resolution.
    pub(crate) alias: Option<Ident>,
    /// No columns means the primary key.
    pub(crate) key: Vec<Ident>,
    pub(crate) resolution: Resolution,
}

/// What an INSERT does to a row that has the key of a new one.
#[derive(Debug, Clone)]
pub(crate) enum Resolution {
    Nothing,
    /// Assigns the columns that the INSERT has values for.
    Replace,
    /// Makes these assignments, if the row meets the condition.
    Update(Vec<(Path, Expr)>, Option<Box<Expr>>),
}

/// APPLY CHANGES INTO. A clause that is left out is empty.
#[derive(Debug, Clone)]
pub(crate) struct ApplyChanges {
    pub(crate) with: Option<With>,
    pub(crate) table: ObjectName,
    pub(crate) source: TableFactor,
    pub(crate) keys: Vec<Ident>,
    pub(crate) ignores_nulls: bool,
    pub(crate) delete_when: Option<Expr>,
    pub(crate) truncate_when: Option<Expr>,
    pub(crate) sequence: Vec<Expr>,
    pub(crate) columns: Columns,
    /// Whether it is SCD type 2.
    pub(crate) keeps_history: bool,
}

/// The columns of the source that APPLY CHANGES stores.
#[derive(Debug, Clone)]
pub(crate) enum Columns {
    Only(Vec<Ident>),
    Except(Vec<Ident>),
}

/// A PRIMARY KEY, or identifier fields.
#[derive(Debug, Clone)]
pub(crate) struct Key {
    pub(crate) columns: Vec<Ident>,
    /// Whether it says NOT ENFORCED, so that the user needs no warning of that.
    pub(crate) says_unenforced: bool,
}

/// UPDATE, DELETE, TRUNCATE and MERGE, all in the form of a MERGE.
#[derive(Debug, Clone)]
pub(crate) struct Change {
    pub(crate) operation: Operation,
    pub(crate) alias: Option<Ident>,
    pub(crate) sources: Vec<TableWithJoins>,
    pub(crate) condition: Option<Expr>,
    /// The columns of `USING (key)`, which stands in the place of a condition.
    pub(crate) shared_key: Vec<Ident>,
    pub(crate) clauses: Vec<Clause>,
    pub(crate) evolve_schema: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Clause {
    pub(crate) when: When,
    pub(crate) condition: Option<Expr>,
    pub(crate) action: Action,
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    Delete,
    Update(Vec<(Path, Expr)>),
    UpdateAll,
    Insert(Vec<Path>, Vec<Expr>),
    InsertAll,
    /// An UPDATE without SET.
    UpdateFrom(Matching),
    /// An INSERT without VALUES.
    InsertFrom(Matching),
    InsertDefaults,
    Nothing,
}

#[derive(Debug, Clone)]
pub(crate) enum Definition {
    CreateSchema {
        name: ObjectName,
        if_not_exists: bool,
    },
    DropSchema {
        name: ObjectName,
        if_exists: bool,
        cascade: bool,
    },
    CreateTable(ObjectName, CreateTable),
    CreateView(ObjectName, CreateView),
    CreateIndex {
        name: Option<Ident>,
        if_not_exists: bool,
        table: ObjectName,
        columns: Vec<Ident>,
    },
    DropIndex {
        name: Ident,
        if_exists: bool,
        table: ObjectName,
    },
    Drop {
        kind: Kind,
        name: ObjectName,
        if_exists: bool,
        purge: bool,
        dependents: Dependents,
    },
    Alter {
        kind: Kind,
        name: ObjectName,
        if_exists: bool,
        changes: Vec<Alter>,
    },
}

/// What a DROP does about the views that read its table or view.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dependents {
    Leave,
    Cascade,
    Restrict,
}

#[derive(Debug, Clone)]
pub(crate) struct CreateView {
    pub(crate) existing: Existing,
    pub(crate) is_temporary: bool,
    /// Each with its comment.
    pub(crate) columns: Vec<(Ident, Option<String>)>,
    pub(crate) properties: HashMap<String, String>,
    pub(crate) query: Box<Query>,
    pub(crate) sql: String,
}

/// What a CREATE does if its name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Existing {
    Fail,
    Keep,
    Replace,
}

#[derive(Debug, Clone)]
pub(crate) struct CreateTable {
    pub(crate) existing: Existing,
    /// Whether it is a REPLACE TABLE, which creates none.
    pub(crate) must_exist: bool,
    pub(crate) is_temporary: bool,
    pub(crate) columns: Vec<ColumnDefinition>,
    /// Other names for the columns of its query.
    pub(crate) names: Vec<Ident>,
    pub(crate) key: Option<Key>,
    pub(crate) partitioning: Vec<Term>,
    pub(crate) order: Vec<SortKey>,
    pub(crate) properties: HashMap<String, String>,
}

#[derive(Debug, Clone)]
pub(crate) struct ColumnDefinition {
    pub(crate) path: Path,
    pub(crate) data_type: DataType,
    pub(crate) required: bool,
    pub(crate) default: Option<Box<Expr>>,
    pub(crate) comment: Option<String>,
}

/// A column or a transform of one, perhaps with a name.
#[derive(Debug, Clone)]
pub(crate) struct Term {
    pub(crate) column: Path,
    pub(crate) transform: Transform,
    pub(crate) name: Option<Ident>,
}

/// A term with whether it descends, and whether nulls come first.
pub(crate) type SortKey = (Term, bool, bool);

#[derive(Debug, Clone)]
pub(crate) enum Place {
    First,
    After(Ident),
}

#[derive(Debug, Clone)]
pub(crate) enum Alter {
    RenameTo(ObjectName),
    SwapWith(ObjectName),
    AddColumn {
        column: ColumnDefinition,
        place: Option<Place>,
        if_not_exists: bool,
    },
    DropColumn {
        path: Path,
        if_exists: bool,
    },
    RenameColumn(Path, Ident),
    SetType(Path, DataType),
    DropNotNull(Path),
    SetNotNull(Path),
    /// Without a value it is DROP DEFAULT.
    SetDefault(Path, Option<Box<Expr>>),
    Move(Path, Place),
    Comment(Path, String),
    SetKey(Key),
    /// For a table that has no other.
    AddKey(Key),
    /// Takes these columns out of the primary key, or else all.
    DropKey(Vec<Ident>),
    Partitioning {
        drop: Option<Term>,
        add: Option<Term>,
    },
    OrderBy(Vec<SortKey>),
    SetProperties(HashMap<String, String>),
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    Ref(RefClause),
}

#[derive(Debug, Clone)]
pub(crate) enum Show {
    Schemas,
    Procedures,
    /// Those whose names are LIKE a pattern, or all.
    Functions(Option<String>),
    /// Those of one kind, or all.
    Tables(Option<Kind>, Option<ObjectName>),
    Columns(Box<Query>),
    Create(ObjectName),
    Properties(ObjectName),
    Indexes(ObjectName),
}

/// The rows that a clause of a MERGE is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

impl CreateTable {
    /// One that says nothing but what to do if its name is taken.
    pub(crate) fn new(existing: Existing) -> Self {
        Self {
            existing,
            must_exist: false,
            is_temporary: false,
            columns: Vec::new(),
            names: Vec::new(),
            key: None,
            partitioning: Vec::new(),
            order: Vec::new(),
            properties: HashMap::new(),
        }
    }
}

impl Statement {
    /// Whether it may be retried after it has read rows. Those of a query are read once it has returned.
    pub(crate) fn may_run_again(&self) -> bool {
        match self {
            Self::Query(_) => false,
            Self::Explain(options, explained) => options.analyze && explained.may_run_again(),
            _ => true,
        }
    }
}
