//! What only one session knows: its variables, its macros, and the place of its temporary tables.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::metadata::ScalarAndMetadata;
use datafusion::common::{ParamValues, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Function};
use parking_lot::Mutex;

use super::Planner;
use super::mentions::Mentions;
use super::temporary::TemporaryWarehouse;
use crate::Result;
use crate::syntax::ast::{Existing, Local, Macro};
use crate::syntax::select;

/// How deeply macros may call each other.
const MOST_LEVELS: usize = 16;

/// By their names in lower case.
pub(super) type Macros = HashMap<String, Arc<Macro>>;

/// An extension of a session's configuration.
#[derive(Debug, Default)]
pub(crate) struct Locals {
    /// By their names in lower case.
    variables: Mutex<HashMap<String, ScalarAndMetadata>>,
    macros: Mutex<Arc<Macros>>,
    pub(super) temporary: TemporaryWarehouse,
}

/// What the caller gives one statement.
#[derive(Debug, Default)]
pub(crate) struct Given {
    pub(crate) parameters: Option<ParamValues>,
    pub(crate) tables: GivenTables,
}

/// Tables by their names, which hide all others. It is an extension of the statement's settings.
#[derive(Debug, Default)]
pub(crate) struct GivenTables(pub(crate) HashMap<String, Arc<dyn TableProvider>>);

/// The values that `$name` can stand for in one statement.
#[derive(Debug, Clone, Default)]
pub(super) struct Values {
    parameters: Option<ParamValues>,
    variables: HashMap<String, ScalarAndMetadata>,
}

impl Values {
    pub(super) fn new(parameters: Option<ParamValues>, locals: &Locals) -> Self {
        let variables = locals.variables.lock().clone();
        Self {
            parameters,
            variables,
        }
    }

    /// The values that a temporary view can use, which are all but the numbered ones.
    pub(super) fn named(&self) -> Self {
        let mut named = self.clone();
        match &mut named.parameters {
            Some(ParamValues::Map(all)) => all.retain(|name, _| name.parse::<usize>().is_err()),
            other => *other = None,
        }
        named
    }

    /// Takes a name with its `$`.
    pub(super) fn get(&self, placeholder: &str) -> Option<ScalarAndMetadata> {
        let name = placeholder.strip_prefix('$')?;
        self.parameter(placeholder)
            .or_else(|| self.variables.get(&name.to_lowercase()).cloned())
    }

    fn parameter(&self, placeholder: &str) -> Option<ScalarAndMetadata> {
        let parameters = self.parameters.as_ref()?;
        parameters.get_placeholders_with_values(placeholder).ok()
    }

    fn has_parameter_like(&self, name: &str) -> bool {
        matches!(&self.parameters, Some(ParamValues::Map(all)) if all.keys().any(|own| own.eq_ignore_ascii_case(name)))
    }

    pub(super) fn parameters(&self) -> Option<&ParamValues> {
        self.parameters.as_ref()
    }
}

impl Locals {
    pub(super) fn macros(&self) -> Arc<Macros> {
        self.macros.lock().clone()
    }
}

/// The name under which a macro of this call would be kept.
pub(super) fn macro_name(call: &Function) -> Option<String> {
    match &call.name.0[..] {
        [only] => Some(only.as_ident()?.value.to_lowercase()),
        _ => None,
    }
}

impl Planner {
    /// Carries out a statement about a variable or a macro, and returns its kind.
    pub(crate) async fn define_local(&self, statement: Local) -> Result<&'static str> {
        let locals = self.state.config().get_extension::<Locals>();
        let locals = locals.unwrap_or_default();
        match statement {
            Local::SetVariable(name, _) if self.values.has_parameter_like(&name.value) => {
                plan_err!("${name} is a parameter; give the variable another name")
            }
            Local::SetVariable(name, Some(value)) => {
                let value = self.variable_of(*value).await?;
                (locals.variables.lock()).insert(name.value.to_lowercase(), value);
                Ok("SET")
            }
            Local::SetVariable(name, None) => {
                locals.variables.lock().remove(&name.value.to_lowercase());
                Ok("RESET")
            }
            Local::CreateMacro(name, existing, definition) => {
                let (mut macros, key) = (locals.macros.lock(), name.value.to_lowercase());
                let mut with_it = (**macros).clone();
                match (with_it.insert(key, definition), existing) {
                    (Some(_), Existing::Fail) => {
                        return plan_err!("the macro {name} already exists");
                    }
                    (Some(_), Existing::Keep) => {}
                    _ => *macros = check_levels(with_it).map(Arc::new)?,
                }
                Ok("CREATE MACRO")
            }
            Local::DropMacro { name, if_exists } => {
                let dropped =
                    Arc::make_mut(&mut locals.macros.lock()).remove(&name.value.to_lowercase());
                match dropped.is_some() || if_exists {
                    true => Ok("DROP MACRO"),
                    false => plan_err!("there is no macro {name}"),
                }
            }
        }
    }

    /// The value of `$name` as text.
    pub(crate) fn value_as_text(&self, placeholder: &str) -> Result<String> {
        match self.values.get(placeholder) {
            Some(given) if !given.value.is_null() => Ok(given.value.to_string()),
            _ => plan_err!("{placeholder} has no value"),
        }
    }

    async fn variable_of(&self, value: Expr) -> Result<ScalarAndMetadata> {
        let plan = self.query(select(Some(value), Vec::new())?).await?;
        let metadata = self.analysed(&plan)?.schema().field(0).metadata().clone();
        let metadata = (!metadata.is_empty()).then(|| metadata.into());
        Ok(ScalarAndMetadata::new(
            self.only_value(&plan).await?,
            metadata,
        ))
    }
}

/// Adds to the mentions of a statement those of the macros that it calls.
pub(super) fn with_macros(mut mentions: Mentions, macros: &Macros) -> Mentions {
    let mut seen = Vec::new();
    while let Some(name) = mentions.calls.pop_first() {
        if let Some(called) = macros.get(&name).filter(|_| !seen.contains(&name)) {
            mentions = mentions_of(mentions, called);
            seen.push(name);
        }
    }
    mentions
}

fn mentions_of(mentions: Mentions, called: &Macro) -> Mentions {
    let defaults = called.parameters.iter().map(|(_, default)| default);
    defaults.fold(mentions.of(&called.body), Mentions::of)
}

/// Fails if a macro calls itself, by way of others too.
fn check_levels(macros: Macros) -> Result<Macros> {
    let calls =
        |(name, called): (_, &Arc<_>)| (name, mentions_of(Mentions::default(), called).calls);
    let mut deeper: HashMap<&String, _> = macros.iter().map(calls).collect();
    for _ in 0..MOST_LEVELS {
        let left = Vec::from_iter(deeper.keys().copied());
        deeper.retain(|_, calls| left.iter().any(|name| calls.contains(*name)));
    }
    match deeper.keys().min() {
        Some(name) => {
            plan_err!("the macro {name} would call itself, or over {MOST_LEVELS} levels of macros")
        }
        None => Ok(macros),
    }
}
