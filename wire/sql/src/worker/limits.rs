//! What a worker has the kernel do to it. None of it needs a privilege.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const QUERY_NICE: i32 = 10;
/// For what C libraries allocate, besides the share.
const SLACK_BYTES: u64 = 32 << 20;

/// For this thread, and those that it starts. Where this is refused, they have the usual priority.
pub(super) fn give_way_to_shards() {
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), QUERY_NICE);
}

/// If the machine or the container runs out of memory, the kernel kills this process first.
pub(super) fn give_way_to_the_server() {
    // Each is only a precaution.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = rustix::thread::set_name(c"stoa-query");
    // The server reports a panic. It reads this process's messages only once it has ended.
    std::panic::set_hook(Box::new(|_| {}));
}

/// Lets the process map twice `share_bytes` more than it has now, which is its stacks and what its allocator
/// has reserved. `RLIMIT_DATA` counts mappings whether or not they are used, and a buffer that doubles leaves
/// gaps, so a tighter limit refuses queries that fit.
pub(super) fn bound_memory(share_bytes: usize) -> io::Result<()> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let mapped = status
        .split_once("VmData:")
        .and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<u64>().ok());
    let mapped_bytes =
        mapped.ok_or_else(|| io::Error::other("/proc/self/status has no VmData"))? << 10;
    let limit = (mapped_bytes + 2 * share_bytes as u64 + SLACK_BYTES)
        .min(getrlimit(Resource::Data).current.unwrap_or(u64::MAX));
    Ok(setrlimit(Resource::Data, Rlimit { current: Some(limit), maximum: Some(limit) })?)
}
