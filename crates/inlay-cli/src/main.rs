//! The `inlay` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let program = std::env::current_exe().ok();
    inlay_cli::main(program.as_deref(), std::env::args_os().collect()).into()
}
