//! The machine that the brokers share: its cores, its disk and its page cache.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::Advice;
use rustix::process::Pid;
use rustix::thread::CpuSet;

/// The cores that this thread may run on.
pub fn cores() -> Result<Vec<usize>> {
    let allowed = rustix::thread::sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect())
}

/// Confines a thread, by default this one, and whatever it starts from now on.
pub fn pin(thread: Option<Pid>, cores: &[usize]) -> rustix::io::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    rustix::thread::sched_setaffinity(thread, &set)
}

/// The value of a line such as `MemTotal: 5 kB`.
fn field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(file)?;
    let value = text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1));
    Ok(value.unwrap_or("unknown").trim().to_owned())
}

fn memory_bytes(name: &str) -> Result<f64> {
    Ok(field("/proc/meminfo", name)?.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}

/// What programs have written, and the disk does not have yet.
pub fn dirty_bytes() -> Result<f64> {
    Ok(memory_bytes("Dirty")? + memory_bytes("Writeback")?)
}

/// The processor, the memory and the kernel, in one line.
pub fn describe() -> Result<String> {
    let processor = field("/proc/cpuinfo", "model name")?;
    let memory_gib = memory_bytes("MemTotal")? / f64::from(1 << 30);
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!(
        "{} cores of {processor}, {memory_gib:.0} GiB, Linux {}",
        cores()?.len(),
        kernel.trim()
    ))
}

/// How one core has spent its time, in clock ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreTime {
    total: u64,
    idle: u64,
    /// Time in which the hypervisor ran someone else.
    stolen: u64,
}

impl CoreTime {
    pub fn now(core: usize) -> Result<CoreTime> {
        CoreTime::parse(&fs::read_to_string("/proc/stat")?, core).context("cannot read /proc/stat")
    }

    fn parse(stat: &str, core: usize) -> Option<CoreTime> {
        let line = stat.lines().find_map(|line| line.strip_prefix(&format!("cpu{core} ")))?;
        let ticks: Vec<u64> =
            line.split_whitespace().map_while(|ticks| ticks.parse().ok()).collect();
        let ticks @ [_user, _nice, _system, idle, waiting, _irq, _softirq, stolen] =
            *ticks.first_chunk()?;
        Some(CoreTime { total: ticks.iter().sum(), idle: idle + waiting, stolen })
    }

    pub fn busy_percent_since(self, earlier: CoreTime) -> f64 {
        100.0 - self.percent_since(earlier, |time| time.idle)
    }

    pub fn stolen_percent_since(self, earlier: CoreTime) -> f64 {
        self.percent_since(earlier, |time| time.stolen)
    }

    fn percent_since(self, earlier: CoreTime, part: fn(CoreTime) -> u64) -> f64 {
        let total = self.total.saturating_sub(earlier.total).max(1);
        100.0 * part(self).saturating_sub(part(earlier)) as f64 / total as f64
    }
}

/// The files under `directory`, without any that vanish while it is read.
fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] })
        .collect()
}

/// The space that the files under `directory` take. Kafka's indexes are sparse, so it counts blocks.
pub fn disk_bytes(directory: &Path) -> u64 {
    files(directory)
        .iter()
        .filter_map(|file| file.metadata().ok())
        .map(|file| file.blocks() * 512)
        .sum()
}

/// Writes back every dirty page of the file system that holds `directory`.
pub fn write_back(directory: &Path) -> Result<()> {
    Ok(rustix::fs::syncfs(File::open(directory)?)?)
}

/// Takes the files under `directory` out of the page cache. It needs no privilege.
pub fn evict(directory: &Path) -> Result<()> {
    write_back(directory)?;
    for path in files(directory) {
        match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => rustix::fs::fadvise(file?, 0, None, Advice::DontNeed)?,
        }
    }
    Ok(())
}

/// What fio writes as a durable log does, in MB a second: into new space, past the page cache, with four
/// writes of 1 MiB in flight and a flush every 32 MiB. It stops after `duration` or `size_bytes`. As
/// in a steady load only the last quarter counts, since many disks are much faster for the first few gigabytes.
pub fn disk_limit(directory: &Path, duration: Duration, size_bytes: u64) -> Result<f64> {
    let directory = tempfile::tempdir_in(directory)?;
    let mut fio = Command::new("fio");
    fio.current_dir(directory.path())
        .args(["--name=limit", "--rw=write", "--bs=1m", "--direct=1", "--ioengine=libaio"])
        .args(["--iodepth=4", &format!("--size={size_bytes}"), "--fdatasync=32", "--end_fsync=1"])
        .args(["--write_bw_log=rate", &format!("--runtime={}ms", duration.as_millis())]);
    output(&mut fio)?;
    // Each write has a line, which begins with its time in milliseconds.
    let log = fs::read_to_string(directory.path().join("rate_bw.1.log"))?;
    let times_ms: Vec<f64> =
        log.lines().filter_map(|line| line.split(',').next()?.parse().ok()).collect();
    let end_ms = *times_ms.last().context("fio reported no write")?;
    let writes = times_ms.iter().filter(|time_ms| **time_ms > 0.75 * end_ms).count();
    Ok((writes << 20) as f64 / 1e3 / (0.25 * end_ms))
}

/// Runs a program to its end and returns what it printed. If it fails, so does this.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let [printed, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(
        output.status.success(),
        "{program} ended with {}: {}",
        output.status,
        (errors + printed).trim()
    );
    Ok(printed.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cores_shares_come_from_its_own_line() {
        let before =
            CoreTime::parse("cpu  9 9 9 9 9 9 9 9 0 0\ncpu1 10 0 10 10 10 0 0 10 0 0\n", 1)
                .unwrap();
        let after =
            CoreTime::parse("cpu10 1 1 1 1 1 1 1 1 0 0\ncpu1 60 0 35 25 15 0 0 15 7 0\n", 1)
                .unwrap();
        assert_eq!(
            (after.busy_percent_since(before), after.stolen_percent_since(before)),
            (80.0, 5.0)
        );
    }
}
