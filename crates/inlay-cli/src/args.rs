//! The command line.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, value_parser};

use crate::output::Format;
use crate::script::Source;

/// What the user asked for.
pub(crate) enum Invocation {
    Shell(ShellOptions),
    Test(TestOptions),
}

pub(crate) struct ShellOptions {
    pub(crate) warehouse: Option<String>,
    /// Every `-c` and `-f`, in the order of the command line.
    pub(crate) sources: Vec<Source>,
    pub(crate) format: Format,
    pub(crate) threads: Option<usize>,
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
}

impl Invocation {
    /// Exits the process after `--help` and `--version`, and with code 2 on wrong usage.
    pub(crate) fn from_command_line() -> Self {
        let matches = CommandLine::command().get_matches();
        let line = CommandLine::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        match line.tool {
            Some(Tool::Test(options)) => Self::Test(options),
            None => Self::Shell(ShellOptions {
                warehouse: line.warehouse,
                sources: in_given_order(&matches, line.commands, line.files),
                format: line.format,
                threads: line.threads.map(usize::from),
            }),
        }
    }

    pub(crate) fn threads(&self) -> Option<usize> {
        match self {
            Self::Shell(options) => options.threads,
            Self::Test(_) => None,
        }
    }
}

#[derive(Parser)]
#[command(
    name = "inlay",
    version,
    about = "A SQL shell for Apache Iceberg tables that rewrites only the Parquet pages that change",
    after_help = "With neither -c nor -f, inlay reads a script from a pipe, or prompts.\n\n\
        Exit codes: 0 done, 1 a statement failed, 2 wrong usage, 3 commit conflict, \
        4 commit outcome unknown, 130 interrupted.",
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true
)]
struct CommandLine {
    /// The folder that holds the tables, created on first use [default: a temporary folder]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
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

    /// How rows are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// Threads that run statements [default: one per core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,

    #[command(subcommand)]
    tool: Option<Tool>,
}

#[derive(Subcommand)]
enum Tool {
    /// Run sqllogictest files, each in a fresh warehouse
    Test(TestOptions),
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
