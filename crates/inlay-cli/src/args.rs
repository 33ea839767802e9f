//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};

use crate::connect::{CatalogOptions, Settings};
use crate::failure::Failure;
use crate::output::Format;
use crate::period::Period;
use crate::resources::Resources;
use crate::script::Source;
use crate::status::Reporting;
#[cfg(feature = "distributed")]
use crate::workers::{WorkerOptions, WorkersOption};

/// What the user asked for.
pub(crate) enum Invocation {
    Shell(Box<ShellOptions>),
    Test(TestOptions),
    #[cfg(feature = "distributed")]
    Worker(WorkerOptions),
    /// To print this script.
    Completions(String),
}

pub(crate) struct ShellOptions {
    /// A fault in them is told once the form of the log is set.
    pub(crate) settings: Result<Settings, Failure>,
    /// Every `-c` and `-f`, in the order of the command line.
    pub(crate) sources: Vec<Source>,
    pub(crate) parameters: Vec<String>,
    pub(crate) reporting: Reporting,
    pub(crate) no_pager: bool,
    pub(crate) every: Vec<Period>,
    pub(crate) format: Format,
}

#[derive(Args)]
pub(crate) struct TestOptions {
    /// sqllogictest files; a folder means every .slt file below it
    #[arg(value_name = "FILE.slt", required = true)]
    pub(crate) paths: Vec<PathBuf>,

    /// Write the actual results into the files instead of checking them
    #[arg(long)]
    pub(crate) complete: bool,

    /// A default property for every table created, and a label for `onlyif` and `skipif`
    #[arg(long = "table-property", value_name = "KEY=VALUE", value_parser = parse_property)]
    pub(crate) table_properties: Vec<(String, String)>,

    /// Run all files in this folder or URL, which is kept, instead of a fresh one each
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) warehouse: Option<String>,

    #[command(flatten)]
    pub(crate) catalog: CatalogOptions,

    #[cfg(feature = "distributed")]
    #[command(flatten)]
    pub(crate) workers: WorkersOption,
}

impl Invocation {
    /// Exits the process after `--help` and `--version`, and with code 2 on wrong usage.
    pub(crate) fn from_command_line(words: &[OsString]) -> Self {
        let matches = CommandLine::command().get_matches_from(words);
        let line = CommandLine::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        match line.tool {
            Some(Tool::Test(options)) => Self::Test(options),
            #[cfg(feature = "distributed")]
            Some(Tool::Worker(options)) => Self::Worker(options),
            Some(Tool::Completions { shell }) => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut CommandLine::command(), "inlay", &mut script);
                Self::Completions(String::from_utf8_lossy(&script).into_owned())
            }
            None => Self::Shell(Box::new(ShellOptions {
                settings: line.settings(),
                sources: in_given_order(&matches, line.commands, line.files),
                parameters: line.parameters,
                reporting: line.reporting,
                no_pager: line.no_pager,
                every: line.every,
                format: line.format,
            })),
        }
    }

    pub(crate) fn resources(&self) -> Option<Resources> {
        match self {
            Self::Shell(options) => options.settings.as_ref().ok()?.resources().ok(),
            #[cfg(feature = "distributed")]
            Self::Worker(options) => Some(options.resources),
            _ => None,
        }
    }
}

#[derive(Parser)]
#[command(
    name = "inlay",
    version,
    about = "A SQL shell for Apache Iceberg tables that rewrites only the Parquet pages that change",
    after_help = "With neither -c nor -f, inlay reads a script from a pipe, or prompts. There, .help lists its commands.",
    after_long_help = "Examples:\n  \
        inlay warehouse\n  \
        inlay warehouse -c \"CREATE TABLE orders AS FROM 'orders.csv'\"\n  \
        inlay warehouse --format csv -f report.sql > report.csv\n  \
        inlay warehouse --must-exist --log json --param day=2026-08-15 -f load.sql\n  \
        producer | inlay warehouse --every 5s -c \"COPY orders FROM '-'\"\n  \
        inlay s3://lake/warehouse --catalog postgres://inlay@db/lake\n  \
        inlay --named prod --read-only\n\n\
        With neither -c nor -f, inlay reads a script from a pipe, or prompts. There, .help lists its commands. \
        The history is kept in XDG_STATE_HOME/inlay, PAGER shows long results, and NO_COLOR turns colours off.\n\n\
        Stores read their usual variables, such as AWS_ACCESS_KEY_ID. A REST catalog's token is in \
        INLAY_CATALOG_TOKEN, or its client's ID:SECRET in INLAY_CATALOG_CREDENTIAL.\n\n\
        Exit codes: 0 done, 1 a statement failed, 2 wrong usage, 3 commit conflict, \
        4 commit outcome unknown, 130 interrupted, 143 stopped by SIGTERM.",
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true
)]
struct CommandLine {
    /// The folder, or the s3://, gs:// or abfss:// URL, that new tables go to [default: a temporary folder]
    #[arg(value_parser = NonEmptyStringValueParser::new(), value_hint = ValueHint::DirPath)]
    warehouse: Option<String>,

    /// Run these statements; may be repeated
    // SQL may open with a `--` comment.
    #[arg(
        short = 'c',
        long = "command",
        value_name = "SQL",
        allow_hyphen_values = true
    )]
    commands: Vec<String>,

    /// Run this script, or standard input for `-`; may be repeated
    #[arg(short = 'f', long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Give $NAME this value in every statement; may be repeated
    // Parsed later, since clap would repeat a mistyped secret in its message.
    #[arg(long = "param", value_name = "NAME=VALUE")]
    parameters: Vec<String>,

    /// Run the script on each batch of standard input, which it reads as '-': after a time such as 5s, at a number of rows, or both
    #[arg(long, value_name = "TIME|ROWS", value_parser = Period::parse, value_delimiter = ',')]
    every: Vec<Period>,

    #[command(flatten)]
    catalog: CatalogOptions,

    /// Take the settings of this warehouse from ~/.config/inlay/config.toml, or of this catalog from .pyiceberg.yaml
    #[arg(short, long, value_name = "NAME")]
    named: Option<String>,

    /// Refuse every change of the warehouse, which must exist; queries and temporary tables work
    #[arg(long)]
    read_only: bool,

    /// Fail if the warehouse's folder or catalog is missing, instead of creating it
    #[arg(long)]
    must_exist: bool,

    /// How rows are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// At the prompt, print long results without a pager
    #[arg(long)]
    no_pager: bool,

    #[command(flatten)]
    reporting: Reporting,

    #[command(flatten)]
    resources: Resources,

    #[cfg(feature = "distributed")]
    #[command(flatten)]
    workers: WorkersOption,

    #[command(subcommand)]
    tool: Option<Tool>,
}

impl CommandLine {
    fn settings(&self) -> Result<Settings, Failure> {
        let megabytes = |bytes| format!("{}MB", bytes as f64 / f64::from(1 << 20));
        let own = Settings {
            read_only: self.read_only,
            must_exist: self.must_exist,
            threads: self.resources.threads,
            memory_limit: self.resources.memory_limit.map(megabytes),
            #[cfg(feature = "distributed")]
            workers: self.workers.workers.clone(),
            ..self.catalog.settings(self.warehouse.clone())?
        };
        match &self.named {
            Some(name) => own.over_named(name),
            None => Ok(own),
        }
    }
}

#[derive(Subcommand)]
enum Tool {
    /// Run sqllogictest files, each in a fresh warehouse
    Test(TestOptions),

    /// Scan and write files for the shells that name this process in --workers
    #[cfg(feature = "distributed")]
    Worker(WorkerOptions),

    /// Print a script that completes these arguments, as in: source <(inlay completions bash)
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
}

fn in_given_order(matches: &ArgMatches, commands: Vec<String>, files: Vec<PathBuf>) -> Vec<Source> {
    let positions =
        |id: &str| -> Vec<usize> { matches.indices_of(id).into_iter().flatten().collect() };
    let commands = commands.into_iter().map(Source::Command);
    let files = files.into_iter().map(Source::from_path);
    let mut sources: Vec<(usize, Source)> = positions("commands")
        .into_iter()
        .zip(commands)
        .chain(positions("files").into_iter().zip(files))
        .collect();
    sources.sort_by_key(|(position, _)| *position);
    sources.into_iter().map(|(_, source)| source).collect()
}

fn parse_property(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("expected KEY=VALUE, such as inlay.rewrite=files".to_owned()),
    }
}
