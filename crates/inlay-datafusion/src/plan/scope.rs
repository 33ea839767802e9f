//! The names that one place in a statement can see, and how a written name finds one of them.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::Ident;

use crate::Result;

/// The name that `written` stands for. A quoted name matches exactly, any other in any case.
pub(crate) fn find<'a>(
    written: &Ident,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Option<&'a str>> {
    let folded = written.value.to_lowercase();
    let mut alike = Vec::new();
    for name in names {
        if name == written.value {
            return Ok(Some(name));
        }
        if written.quote_style.is_none() && name.to_lowercase() == folded && !alike.contains(&name)
        {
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

/// An identifier that DataFusion leaves as it is.
pub(super) fn exact(name: &str) -> Ident {
    Ident::with_quote('"', name)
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
}

impl Relation {
    pub(super) fn called(name: &str, columns: Vec<String>) -> Self {
        Self {
            name: vec![name.to_owned()],
            qualifier: vec![name.to_owned()],
            columns,
            hidden: Vec::new(),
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
        find(
            written,
            self.columns.iter().chain(&self.hidden).map(String::as_str),
        )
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
    /// Returns how many parts name it, and their exact spelling. The innermost level that has such
    /// a column wins, so a difference in case never makes a name refer to an outer query.
    pub(super) fn column(&self, parts: &[Ident]) -> Result<Option<(usize, Vec<Ident>)>> {
        for scope in self.levels() {
            for length in (1..parts.len().min(4)).rev() {
                if let Some(relation) = scope.relation(&parts[..length])
                    && let Some(column) = relation.column(&parts[length])?
                {
                    let spelling = relation
                        .qualifier
                        .iter()
                        .map(String::as_str)
                        .chain([column]);
                    return Ok(Some((length + 1, spelling.map(exact).collect())));
                }
            }
            let alias = find(&parts[0], scope.aliases.iter().map(String::as_str))?;
            let found = match alias {
                Some(_) if scope.aliases_first => alias,
                _ => scope.unqualified(&parts[0])?.or(alias),
            };
            if let Some(name) = found {
                return Ok(Some((1, vec![exact(name)])));
            }
        }
        Ok(None)
    }

    /// DataFusion sees that a name is ambiguous only if both columns are spelled the same.
    pub(super) fn unqualified(&self, written: &Ident) -> Result<Option<&str>> {
        let mut found: Option<(&Relation, &str)> = None;
        for relation in &self.relations {
            match (found, relation.column(written)?) {
                (Some((first, a)), Some(b)) if a != b => {
                    let (first, second) = (first.qualifier.join("."), relation.qualifier.join("."));
                    return plan_err!(
                        "the column {written} is ambiguous: it could be {first}.{a} or {second}.{b}"
                    );
                }
                (None, Some(column)) => found = Some((relation, column)),
                _ => {}
            }
        }
        Ok(found.map(|(_, column)| column))
    }
}
