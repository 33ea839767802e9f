//! The names that one place in a statement can see, and how a written name finds one of them.

use std::collections::HashMap;

use datafusion::arrow::datatypes::Fields;
use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{Expr, Ident, NamedWindowDefinition, ObjectName};

use crate::Result;
use crate::semantics::ctes::Definition;

/// The name that `written` stands for. A quoted name matches exactly, any other in any case.
pub(crate) fn find<'a>(
    written: &Ident,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Option<&'a str>> {
    let folded = written.value.to_lowercase();
    let is_alike = |name: &str| match name.is_ascii() {
        true => name.eq_ignore_ascii_case(&folded),
        false => name.to_lowercase() == folded,
    };
    let mut alike = Vec::new();
    for name in names {
        if name == written.value {
            return Ok(Some(name));
        }
        if written.quote_style.is_none() && is_alike(name) && !alike.contains(&name) {
            alike.push(name);
        }
    }
    match alike[..] {
        [first, second, ..] => plan_err!(
            "{written} could be \"{first}\" or \"{second}\"; write the one you mean in double quotes"
        ),
        _ => Ok(alike.pop()),
    }
}

/// The same among things that have names.
pub(crate) fn find_by<'a, T>(
    written: &Ident,
    items: &'a [T],
    name_of: fn(&T) -> &str,
) -> Result<Option<&'a T>> {
    let name = find(written, items.iter().map(name_of))?;
    Ok(items.iter().find(|item| Some(name_of(item)) == name))
}

pub(super) fn names_of(fields: &Fields) -> Vec<String> {
    fields.iter().map(|field| field.name().clone()).collect()
}

/// An identifier that DataFusion leaves as it is.
pub(super) fn exact(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// A dotted name that DataFusion leaves as it is.
pub(super) fn exact_name(parts: &[String]) -> ObjectName {
    Vec::from_iter(parts.iter().map(|part| exact(part))).into()
}

/// A table, a subquery or a function in a FROM clause.
#[derive(Debug, Clone, Default)]
pub(super) struct Relation {
    /// The name, of up to three parts, whose last parts may stand before a column.
    pub(super) name: Vec<String>,
    /// What DataFusion knows it as.
    pub(super) qualifier: Vec<String>,
    pub(super) columns: Vec<String>,
    /// The columns that `*` leaves out.
    pub(super) hidden: Vec<String>,
    /// The columns that a `USING` joins by, and what their names mean without a table before them.
    pub(super) shared: HashMap<String, SharedKey>,
    /// Which table of a WITH it is, if it is one.
    pub(super) definition: Option<Definition>,
}

/// One of the two columns that `USING` makes one of.
#[derive(Debug, Clone)]
pub(super) enum SharedKey {
    /// The one in whose place `*` shows the key.
    Shown {
        value: Box<Expr>,
        /// Whether this column has that value in every row.
        is_own: bool,
    },
    /// The other, which only a qualified name finds.
    Absorbed,
}

/// What the start of a dotted name stands for.
pub(super) enum Meaning {
    /// How many parts name a column, and their exact spelling.
    Column(usize, Vec<Ident>),
    /// The first part is the key of a `USING`, and has this value.
    Key(Box<Expr>),
}

#[derive(Debug, Clone, Default)]
pub(super) struct Scope<'a> {
    pub(super) parent: Option<&'a Scope<'a>>,
    pub(super) relations: Vec<Relation>,
    /// The tables of a WITH.
    pub(super) ctes: Vec<Relation>,
    /// The names in the select list.
    pub(super) aliases: Vec<String>,
    /// Whether those come before the columns of the relations, as in ORDER BY.
    pub(super) aliases_first: bool,
    /// What the WINDOW clause defines.
    pub(super) windows: Vec<NamedWindowDefinition>,
}

impl Relation {
    pub(super) fn called(name: &str, columns: Vec<String>) -> Self {
        Self {
            name: vec![name.to_owned()],
            qualifier: vec![name.to_owned()],
            columns,
            ..Self::default()
        }
    }

    pub(super) fn unnamed(columns: Vec<String>) -> Self {
        Self {
            columns,
            ..Self::default()
        }
    }

    pub(super) fn is_absorbed(&self, column: &str) -> bool {
        matches!(self.shared.get(column), Some(SharedKey::Absorbed))
    }

    /// The columns that a `*` without a table gives.
    pub(super) fn starred(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().filter(|name| !self.is_absorbed(name))
    }

    /// The column that a name without a table finds here.
    pub(super) fn unqualified(&self, written: &Ident) -> Result<Option<&str>> {
        Ok(self.column(written)?.filter(|name| !self.is_absorbed(name)))
    }

    fn spelling(&self, column: &str) -> Vec<Ident> {
        let qualifier = self.qualifier.iter().map(String::as_str);
        qualifier.chain([column]).map(exact).collect()
    }

    /// The value of such a column.
    pub(super) fn value_of(&self, column: &str) -> Expr {
        match self.shared.get(column) {
            Some(SharedKey::Shown { value, .. }) => (**value).clone(),
            _ => Expr::CompoundIdentifier(self.spelling(column)),
        }
    }

    pub(super) fn answers_to(&self, written: &[Ident]) -> bool {
        let matches = |(written, part): (&Ident, &String)| {
            matches!(find(written, [part.as_str()]), Ok(Some(_)))
        };
        written.len() <= self.name.len()
            && written
                .iter()
                .rev()
                .zip(self.name.iter().rev())
                .all(matches)
    }

    pub(super) fn column(&self, written: &Ident) -> Result<Option<&str>> {
        let names = self.columns.iter().chain(&self.hidden);
        find(written, names.map(String::as_str))
    }
}

impl<'a> Scope<'a> {
    pub(super) fn within(parent: &'a Scope<'a>) -> Self {
        Self {
            parent: Some(parent),
            ..Self::default()
        }
    }

    fn levels(&self) -> impl Iterator<Item = &Scope<'_>> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    pub(super) fn cte(&self, written: &Ident) -> Option<&Relation> {
        self.levels()
            .flat_map(|scope| scope.ctes.iter().rev())
            .find(|cte| cte.answers_to(std::slice::from_ref(written)))
    }

    /// The relation of this level that a qualifier stands for.
    pub(super) fn relation(&self, written: &[Ident]) -> Option<&Relation> {
        let mut candidates = self
            .relations
            .iter()
            .filter(|relation| relation.answers_to(written));
        let is_exact =
            |relation: &&Relation| relation.name.last() == written.last().map(|last| &last.value);
        let first = candidates
            .clone()
            .find(is_exact)
            .or(candidates.clone().next())?;
        // With `a.t` and `b.t` in one FROM, `t` alone is left for DataFusion to refuse.
        candidates
            .all(|other| other.name == first.name || other.name.last() != first.name.last())
            .then_some(first)
    }

    /// Finds the column at the start of a dotted name.
    ///
    /// The innermost level that has such a column wins, so a difference in case never makes a name
    /// refer to an outer query.
    pub(super) fn column(&self, parts: &[Ident]) -> Result<Option<Meaning>> {
        for scope in self.levels() {
            for length in (1..parts.len().min(4)).rev() {
                if let Some(relation) = scope.relation(&parts[..length])
                    && let Some(column) = relation.column(&parts[length])?
                {
                    return Ok(Some(Meaning::Column(length + 1, relation.spelling(column))));
                }
            }
            let alias = find(&parts[0], scope.aliases.iter().map(String::as_str))?
                .map(|name| Meaning::Column(1, vec![exact(name)]));
            let found = match alias {
                Some(_) if scope.aliases_first => alias,
                _ => scope.unqualified(&parts[0])?.or(alias),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// DataFusion sees that a name is ambiguous only if both columns are spelled the same.
    fn unqualified(&self, written: &Ident) -> Result<Option<Meaning>> {
        let mut found: Option<(&Relation, &str)> = None;
        for relation in &self.relations {
            match (found, relation.unqualified(written)?) {
                (Some((first, a)), Some(b)) if a != b || first.shared.contains_key(a) => {
                    let (first, second) = (first.qualifier.join("."), relation.qualifier.join("."));
                    return plan_err!(
                        "the column {written} is ambiguous: it could be {first}.{a} or {second}.{b}"
                    );
                }
                (None, Some(column)) => found = Some((relation, column)),
                _ => {}
            }
        }
        let meaning = |(relation, column): (&Relation, &str)| match relation.shared.get(column) {
            Some(SharedKey::Shown { value, .. }) => Meaning::Key(value.clone()),
            _ => Meaning::Column(1, vec![exact(column)]),
        };
        Ok(found.map(meaning))
    }
}
