//! A look at a SQL catalog that reads only the rows that it is asked for.
//!
//! After each new name it reads the earlier ones again. If none has moved, all answers held at the moment
//! of the new one, and are as good as one read of the whole catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Contents, SqlCatalog};
use crate::Result;
use crate::catalog::{CatalogState, Kind, Name, Pointer};
use crate::task::{apart, wait_for};

/// For more names than this, the whole catalog is read.
const MOST_NAMES: usize = 10;

/// Clones share their answers.
#[derive(Debug, Clone)]
pub(super) struct Glance {
    catalog: SqlCatalog,
    answers: Arc<Mutex<Answers>>,
    /// Held while reading, so that each name is checked against all that came before it.
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Debug, Default)]
struct Answers {
    pointers: BTreeMap<Name, Option<Pointer>>,
    namespaces: BTreeMap<String, Contents>,
    /// Read for the first list. It has the answers that were given before.
    whole: Option<Arc<Contents>>,
    is_torn: bool,
}

impl Glance {
    pub(super) fn new(catalog: SqlCatalog) -> Self {
        Self {
            catalog,
            answers: Arc::default(),
            turn: Arc::default(),
        }
    }

    fn known_pointer(&self, name: &Name) -> Option<Option<Pointer>> {
        let answers = self.answers.lock();
        match &answers.whole {
            Some(whole) => Some(whole.find(name).cloned()),
            None => answers.pointers.get(name).cloned(),
        }
    }

    async fn read_pointer(self, name: Name) -> Result<Option<Pointer>> {
        let turn = self.turn.lock().await;
        if let Some(known) = self.known_pointer(&name) {
            return Ok(known);
        }
        let earlier = self.answers.lock().pointers.clone();
        if earlier.len() >= MOST_NAMES {
            drop(turn);
            return Ok(self.read_whole().await?.find(&name).cloned());
        }
        let (found, mut is_torn) = (self.catalog.read_pointer(&name).await?, false);
        for (name, pointer) in earlier {
            is_torn |= self.catalog.read_pointer(&name).await? != pointer;
        }
        let mut answers = self.answers.lock();
        answers.pointers.insert(name, found.clone());
        answers.is_torn |= is_torn;
        Ok(found)
    }

    async fn read_whole(self) -> Result<Arc<Contents>> {
        let _turn = self.turn.lock().await;
        if let Some(whole) = self.answers.lock().whole.clone() {
            return Ok(whole);
        }
        let mut whole = self.catalog.read().await?;
        let answers = &mut *self.answers.lock();
        for (name, pointer) in &answers.pointers {
            if whole.find(name) != pointer.as_ref() {
                answers.is_torn = true;
                let pointers = whole.pointers.entry(name.namespace.clone()).or_default();
                match pointer {
                    Some(pointer) => pointers.insert(name.name.clone(), pointer.clone()),
                    None => pointers.remove(&name.name),
                };
            }
        }
        Ok(answers.whole.insert(Arc::new(whole)).clone())
    }

    /// Asks what is known of a namespace, if anything is.
    fn about<T>(&self, namespace: &str, ask: impl FnOnce(&Contents) -> T) -> Option<T> {
        let answers = self.answers.lock();
        (answers
            .namespaces
            .get(namespace)
            .or(answers.whole.as_deref()))
        .map(ask)
    }
}

#[async_trait]
impl CatalogState for Glance {
    fn namespaces(&self, nested: bool) -> Result<BTreeSet<String>> {
        wait_for(self.clone().read_whole())?.namespaces(nested)
    }

    fn names(&self, namespace: &str) -> Result<BTreeMap<String, Kind>> {
        wait_for(self.clone().read_whole())?.names(namespace)
    }

    fn has_namespace(&self, namespace: &str) -> Result<bool> {
        if let Some(exists) = self.about(namespace, |known| known.has_namespace(namespace)) {
            return exists;
        }
        let (catalog, name) = (self.catalog.clone(), namespace.to_owned());
        let found = wait_for(async move { catalog.read_namespace(&name).await })?;
        let known = &mut self.answers.lock().namespaces;
        (known.entry(namespace.to_owned()).or_insert(found)).has_namespace(namespace)
    }

    fn kind(&self, name: &Name) -> Result<Option<Kind>> {
        let pointer = match self.known_pointer(name) {
            Some(known) => known,
            None => wait_for(self.clone().read_pointer(name.clone()))?,
        };
        Ok(pointer.map(|pointer| pointer.kind))
    }

    fn location(&self, namespace: &str) -> Option<String> {
        self.has_namespace(namespace).ok()?;
        self.about(namespace, |known| known.location(namespace))?
    }

    async fn pointer(&self, name: &Name) -> Result<Option<Pointer>> {
        match self.known_pointer(name) {
            Some(known) => Ok(known),
            None => apart(self.clone().read_pointer(name.clone())).await,
        }
    }

    fn is_torn(&self) -> bool {
        self.answers.lock().is_torn
    }
}
