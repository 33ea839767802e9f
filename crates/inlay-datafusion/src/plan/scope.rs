//! The names that one place in a statement can see, and how a written name finds one of them.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Fields;
use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{Cte, Expr, Ident, NamedWindowDefinition, ObjectName};

use crate::Result;
use crate::semantics::ctes::Definition;
pub(super) use crate::syntax::build::exact;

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

/// The `id` in `t.rec[id]`, which is the name of a selected field of a struct. Any other name stays.
pub(super) fn short_name(column: &str) -> &str {
    let field = column
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once('['));
    match field {
        Some((record, field)) if !record.is_empty() && !column.contains('(') => field,
        _ => column,
    }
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
    /// What other engines call its only column.
    pub(super) other_names: &'static [&'static str],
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
    /// Their bound text, each with whether its WITH is RECURSIVE.
    pub(super) cte_texts: Vec<Arc<(Cte, bool)>>,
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

    pub(super) fn spelling(&self, column: &str) -> Vec<Ident> {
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

    pub(super) fn levels(&self) -> impl Iterator<Item = &Scope<'_>> {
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
            if let Some(found) =
                found.map_or_else(|| scope.selected_field(parts), |of| Ok(Some(of)))?
            {
                return Ok(Some(found));
            }
        }
        Ok(self.levels().find_map(|scope| scope.by_other_name(parts)))
    }

    /// Each relation with the number of parts that may stand for it before a column: one or none.
    fn owners<'s>(&'s self, parts: &[Ident]) -> impl Iterator<Item = (&'s Relation, usize)> {
        let named = (parts.len() > 1).then(|| self.relation(&parts[..1]));
        let all = self.relations.iter().map(|relation| (relation, 0));
        named
            .flatten()
            .map(|named| (named, 1))
            .into_iter()
            .chain(all)
    }

    /// A selected field of a struct answers to the name of that field.
    fn selected_field(&self, parts: &[Ident]) -> Result<Option<Meaning>> {
        let is_it = |column: &&String, written: &Ident| {
            matches!(find(written, [short_name(column)]), Ok(Some(_)))
        };
        let mut found = Vec::new();
        for (relation, used) in self.owners(parts) {
            let columns = relation.columns.iter().filter(|of| is_it(of, &parts[used]));
            found.extend(columns.map(|column| (used + 1, relation.spelling(column))));
        }
        if found.is_empty() {
            let aliases = self.aliases.iter().filter(|of| is_it(of, &parts[0]));
            found.extend(aliases.map(|alias| (1, vec![exact(alias)])));
        }
        match &found[..] {
            [(used, _), (other, _), ..] if used == other => plan_err!(
                "{} is ambiguous, since two selected fields have that name; give them names with AS",
                parts[used - 1]
            ),
            _ => Ok((found.into_iter().next()).map(|(used, name)| Meaning::Column(used, name))),
        }
    }

    fn by_other_name(&self, parts: &[Ident]) -> Option<Meaning> {
        let mut owners = self.owners(parts).filter(|(relation, used)| {
            let names = relation.other_names.iter().copied();
            matches!(find(&parts[*used], names), Ok(Some(_)))
        });
        let (relation, used) = owners.next().filter(|_| owners.next().is_none())?;
        let column = relation.spelling(relation.columns.first()?);
        Some(Meaning::Column(used + 1, column))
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
