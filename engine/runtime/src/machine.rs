//! What the machine, and the cgroups that the process is in, allow it.

use std::fs;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use stoa_io::{MemoryPlan, OVERHEAD_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Machine {
    memory_bytes: u64,
    /// The lowest limit of the process's cgroup and those above it.
    cgroup_bytes: Option<u64>,
    /// Such a process shares its cores with others that it cannot see.
    pub(crate) has_cpu_quota: bool,
}

impl Machine {
    pub(crate) fn this() -> Machine {
        Machine::read(&|path| fs::read_to_string(path).ok())
    }

    fn read(read: &dyn Fn(&Path) -> Option<String>) -> Machine {
        let total_kib = read(Path::new("/proc/meminfo")).and_then(|text| {
            text.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok()
        });
        let memory_bytes = total_kib.map_or(u64::MAX, |kib| kib << 10);
        // Where there is no limit, these files hold `max`, -1 or a huge number.
        let lowest = |controller: &str, files: &[&str]| {
            let groups = cgroups(controller, read);
            let paths = groups.iter().flat_map(|group| files.iter().map(|file| group.join(file)));
            paths
                .filter_map(|path| read(&path)?.split_whitespace().next()?.parse::<u64>().ok())
                .min()
        };
        let limit = lowest("memory", &["memory.max", "memory.high", "memory.limit_in_bytes"]);
        Machine {
            memory_bytes,
            cgroup_bytes: limit.filter(|bytes| *bytes < memory_bytes),
            has_cpu_quota: lowest("cpu", &["cpu.max", "cpu.cfs_quota_us"]).is_some(),
        }
    }

    /// The most that `--memory` is by default: half of the machine's memory, and what leaves an
    /// eighth of the cgroup's to the kernel's buffers.
    pub(crate) fn spare_bytes(&self) -> usize {
        let in_cgroup = |bytes: u64| (bytes - bytes / 8).saturating_sub(OVERHEAD_BYTES as u64);
        self.cgroup_bytes.map_or(u64::MAX, in_cgroup).min(self.memory_bytes / 2) as usize
    }

    /// `--memory`, as it was given or by default. It logs which.
    pub(crate) fn choose_memory(&self, given_bytes: Option<usize>, shards: u16) -> usize {
        let [least, most] = [MemoryPlan::MINIMUM_PER_SHARD, MemoryPlan::DEFAULT_PER_SHARD]
            .map(|bytes| bytes * usize::from(shards));
        let bytes = given_bytes.unwrap_or(self.spare_bytes().clamp(least, most));
        let size = |bytes: u64| ByteSize(bytes).to_string();
        tracing::info!(
            memory = size(bytes as u64),
            machine = size(self.memory_bytes),
            cgroup = self.cgroup_bytes.map(size),
            "{}",
            if given_bytes.is_some() { "--memory is given" } else { "--memory has its default" }
        );
        let (needed, available) =
            ((bytes as u64).saturating_add(OVERHEAD_BYTES as u64), self.cgroup_bytes);
        if needed > available.unwrap_or(self.memory_bytes) {
            tracing::warn!(
                "under load Stoa may take {}, which is more than it can have here, and be killed. \
                 Give it more, or a lower --memory",
                size(needed)
            );
        }
        bytes
    }
}

/// The directories of the process's cgroups for `controller`, of either version, and of those above.
fn cgroups(controller: &str, read: &dyn Fn(&Path) -> Option<String>) -> Vec<PathBuf> {
    let [memberships, mounts] = ["/proc/self/cgroup", "/proc/self/mountinfo"]
        .map(|path| read(Path::new(path)).unwrap_or_default());
    let names_it = |list: &str| list.split(',').any(|name| name == controller);
    let own_group = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let mut fields = place.split(' ').skip(3);
        let (root, point) = (fields.next()?, Path::new(fields.next()?));
        let is_unified = kind.starts_with("cgroup2 ");
        if !(is_unified || kind.starts_with("cgroup ") && names_it(kind.rsplit(' ').next()?)) {
            return None;
        }
        let group = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            (if is_unified { controllers.is_empty() } else { names_it(controllers) })
                .then_some(path)
        })?;
        // A container may see only a part of the tree.
        let inside = Path::new(group).strip_prefix(root).ok()?;
        Some(inside.ancestors().map(|path| point.join(path)).collect::<Vec<_>>())
    };
    mounts.lines().filter_map(own_group).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn machine(files: &[(&str, &str)]) -> Machine {
        let read = |path: &Path| {
            let mut files = files.iter().chain(&[("/proc/meminfo", "MemTotal:  8388608 kB\n")]);
            files.find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.to_string())
        };
        Machine::read(&read)
    }

    #[test]
    fn the_lowest_limit_of_a_cgroup_and_those_above_it_decides() {
        let found = machine(&[
            ("/proc/self/cgroup", "0::/pods/one\n"),
            ("/proc/self/mountinfo", "35 24 0:30 / /cg rw shared:9 - cgroup2 cgroup2 rw\n"),
            ("/cg/pods/one/memory.max", "max\n"),
            ("/cg/pods/one/cpu.max", "max 100000\n"),
            ("/cg/pods/memory.max", "536870912\n"),
        ]);
        assert_eq!((found.choose_memory(None, 2), found.has_cpu_quota), (320 * MIB, false));
        assert_eq!(found.choose_memory(None, 8), 512 * MIB, "no shard gets less than it needs");
        assert_eq!(found.choose_memory(Some(MIB << 10), 2), MIB << 10);
    }

    #[test]
    fn a_container_that_sees_only_its_own_cgroups_of_version_1_finds_its_limits() {
        let found = machine(&[
            ("/proc/self/cgroup", "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n0::/\n"),
            (
                "/proc/self/mountinfo",
                "1 0 0:1 /docker/a /cg/memory ro - cgroup cgroup rw,memory\n\
                 2 0 0:2 /docker/a /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n",
            ),
            ("/cg/memory/memory.limit_in_bytes", "1073741824\n"),
            ("/cg/cpu/cpu.cfs_quota_us", "150000\n"),
        ]);
        assert_eq!((found.choose_memory(None, 2), found.has_cpu_quota), (768 * MIB, true));
    }

    #[test]
    fn without_a_cgroup_each_shard_gets_a_gibibyte_of_half_the_machine() {
        let chosen = [2, 8].map(|shards| machine(&[]).choose_memory(None, shards));
        assert_eq!(chosen, [2 << 30, 4 << 30]);
    }
}
