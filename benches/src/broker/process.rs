//! A child process on chosen cores, and what it has used. It never outlives its owner.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use crate::machine;
use crate::wait::wait_for;

/// The unit of times in `/proc`, whatever the kernel's own tick is.
const TICKS_PER_SECOND: f64 = 100.0;
const LOG_LINES_SHOWN: usize = 15;

#[derive(Debug)]
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(super) fn spawn(command: &Command, cores: &[usize], log: &Path) -> Result<Process> {
        let cores = cores.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        let output = File::create(log)?;
        // Both wrappers replace themselves with the command. The first has the kernel kill it if we
        // die, which a suspended broker would never notice.
        let child = Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "taskset", "--cpu-list", &cores])
            .arg(command.get_program())
            .args(command.get_args())
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .context("cannot run setpriv, which is part of util-linux")?;
        Ok(Process { child, log: log.to_owned() })
    }

    /// Fails with the end of the process's log if it has exited.
    pub fn check_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        bail!(
            "the broker ended with {status}:\n{}",
            lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
        )
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once a child has been waited for, its ID may be another process's.
        self.check_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn suspend(&mut self) -> Result<()> {
        self.signal(Signal::STOP)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.signal(Signal::CONT)
    }

    pub(super) fn stop(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        wait_for("the broker to stop", || Ok(self.child.try_wait()?.map(drop)))
    }

    pub(super) fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)?;
        Ok(self.child.wait().map(drop)?)
    }

    fn path(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.child.id())
    }

    /// Moves every thread to `cores`.
    pub fn pin(&self, cores: &[usize]) -> Result<()> {
        for thread in fs::read_dir(self.path("task"))? {
            let id = thread?.file_name().to_string_lossy().parse()?;
            match machine::pin(Some(Pid::from_raw(id).context("a thread has no ID")?), cores) {
                // The thread has ended, or is one of io_uring's workers, which the kernel places.
                Ok(()) | Err(Errno::SRCH | Errno::INVAL) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// User and system time of all its threads. The kernel's write-back threads are not among them.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let ticks = cpu_ticks(&fs::read_to_string(self.path("stat"))?);
        Ok(ticks.context("cannot read the broker's CPU time")? as f64 / TICKS_PER_SECOND)
    }

    /// The same for its living threads of this name.
    pub fn cpu_seconds_of(&self, name: &str) -> Result<f64> {
        let threads = fs::read_dir(self.path("task"))?.flatten();
        let stats =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
        let own = stats.filter(|stat| stat.contains(&format!("({name})")));
        Ok(own.filter_map(|stat| cpu_ticks(&stat)).sum::<u64>() as f64 / TICKS_PER_SECOND)
    }

    /// Waits until it uses next to no CPU, but for five seconds at most.
    pub fn settle(&self) -> Result<()> {
        for _ in 0..25 {
            let before = self.cpu_seconds()?;
            thread::sleep(Duration::from_millis(200));
            if self.cpu_seconds()? - before < 1.5 / TICKS_PER_SECOND {
                break;
            }
        }
        Ok(())
    }

    pub fn resident_mib(&self) -> Result<f64> {
        self.status_mib("VmRSS:")
    }

    /// The most that was resident since [`Process::reset_peak`]. The page cache is not part of it.
    pub fn peak_mib(&self) -> Result<f64> {
        self.status_mib("VmHWM:")
    }

    pub fn reset_peak(&self) -> Result<()> {
        Ok(fs::write(self.path("clear_refs"), "5")?)
    }

    fn status_mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(self.path("status"))?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(kib.context("cannot read the broker's memory use")?.trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Fields 14 and 15. They are counted from the end of the second, a name that may hold anything.
fn cpu_ticks(stat: &str) -> Option<u64> {
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().ok()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_is_found_whatever_the_process_is_called() {
        assert_eq!(
            cpu_ticks("7 (a b) c) S 1 7 7 0 -1 4194560 90 0 3 0 120 34 5 6 20 0 9"),
            Some(154)
        );
    }
}
