//! `SET inlay.distribute`.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::config::{ConfigEntry, ConfigExtension, ExtensionOptions};

use super::Cluster;
use crate::Result;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Mode {
    #[default]
    Auto,
    Always,
    Never,
}

const MODES: [(&str, Mode); 3] = [
    ("auto", Mode::Auto),
    ("always", Mode::Always),
    ("never", Mode::Never),
];

/// A session's workers, and when to use them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Distribution {
    pub(super) mode: Mode,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
    /// Whether the plan that is being made is meant for the workers.
    pub(super) is_for_workers: bool,
}

impl ConfigExtension for Distribution {
    const PREFIX: &'static str = "inlay";
}

impl ExtensionOptions for Distribution {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        if key != "distribute" {
            return plan_err!(
                "there is no setting inlay.{key}; there are inlay.distribute and inlay.snapshot-property.NAME"
            );
        }
        self.mode = match MODES
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(value))
        {
            Some((_, Mode::Always)) if self.cluster.is_none() => {
                return plan_err!(
                    "this session has no workers to distribute to; name them with --workers"
                );
            }
            Some((_, mode)) => *mode,
            None => {
                return plan_err!("inlay.distribute is 'auto', 'always' or 'never', not '{value}'");
            }
        };
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let name = MODES.iter().find(|(_, mode)| *mode == self.mode);
        vec![ConfigEntry {
            key: "inlay.distribute".into(),
            value: name.map(|(name, _)| name.to_string()),
            description: "Which statements go to the workers: auto, always or never",
        }]
    }
}
