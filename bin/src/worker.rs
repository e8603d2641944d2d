//! The process in which a server runs a query.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// It is not for people, so the help leaves it out.
pub(crate) const ARGUMENT: &str = "query-worker";

/// Starts the binary that is running, even if its file has been replaced. The worker gets none of the
/// server's variables, which may hold credentials.
pub(crate) fn command(share_bytes: usize) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0("stoa")
        .arg(ARGUMENT)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
    // The kernel's limit counts what mimalloc reserves, which is otherwise a gibibyte at a time.
    command.env("MIMALLOC_ARENA_RESERVE", format!("{}KiB", share_bytes >> 10));
    command
}

pub(crate) fn run() -> ExitCode {
    // It ends with an error, when the server has gone.
    let _ = stoa_sql::run_worker(|bytes| crate::ALLOCATOR.keep_own_within(bytes));
    ExitCode::SUCCESS
}
