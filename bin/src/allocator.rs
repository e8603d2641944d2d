//! mimalloc, made to keep the promise of `--memory`.
//!
//! It gives freed memory back to the kernel only after a second, which spares a busy server many page
//! faults. Within that second, large buffers of other sizes can take as much again. So whenever the
//! process is near its bound, freed memory goes back at once.

#![expect(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mimalloc::MiMalloc;

/// Smaller allocations fit in whatever has been freed.
const COUNTED_BYTES: usize = 16 << 10;
/// It looks at the process each time that this much has been allocated.
const STEP_BYTES: usize = 2 << 20;
/// Huge pages are faster, but each thread leaves some half empty, which adds up to about 90 MiB.
const MIN_MEMORY_FOR_HUGE_PAGES: usize = 512 << 20;

pub(crate) struct Allocator {
    bound: OnceLock<Bound>,
    allocated_bytes: AtomicUsize,
}

struct Bound {
    memory_bytes: AtomicUsize,
    /// Whether the pages of the binary count.
    counts_code: bool,
    /// Its second number is how many pages are resident, and its third how many of those are of files.
    statistics: File,
    page_bytes: usize,
}

impl Allocator {
    pub(crate) const fn new() -> Allocator {
        Allocator { bound: OnceLock::new(), allocated_bytes: AtomicUsize::new(0) }
    }

    /// From now on, freed memory does not take the process past `memory_bytes`.
    pub(crate) fn keep_within(&self, memory_bytes: usize) {
        if memory_bytes < MIN_MEMORY_FOR_HUGE_PAGES {
            // Where this is refused, there are none.
            let _ = rustix::thread::disable_transparent_huge_pages(true);
        }
        self.set_bound(memory_bytes, true);
    }

    /// The same for a worker, which shares its code with the server. The bound may change.
    pub(crate) fn keep_own_within(&self, memory_bytes: usize) {
        match self.bound.get() {
            Some(bound) => bound.memory_bytes.store(memory_bytes, Relaxed),
            None => self.set_bound(memory_bytes, false),
        }
    }

    fn set_bound(&self, memory_bytes: usize, counts_code: bool) {
        // SAFETY: it takes no pointer.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        match File::open("/proc/self/statm") {
            Ok(statistics) => {
                _ = self.bound.set(Bound {
                    memory_bytes: memory_bytes.into(),
                    counts_code,
                    statistics,
                    page_bytes,
                })
            }
            Err(error) => tracing::warn!(%error, "without /proc, the server may outgrow --memory"),
        }
    }

    #[inline]
    fn make_room(&self, bytes: usize) {
        if bytes >= COUNTED_BYTES
            && self.allocated_bytes.fetch_add(bytes, Relaxed) % STEP_BYTES + bytes >= STEP_BYTES
            && self.bound.get().is_some_and(|bound| bound.is_passed_with(bytes) == Some(true))
        {
            // SAFETY: it takes no pointer, and this thread is not inside mimalloc.
            unsafe { libmimalloc_sys::mi_collect(true) };
        }
    }
}

impl Bound {
    /// It must not allocate.
    #[cold]
    fn is_passed_with(&self, more_bytes: usize) -> Option<bool> {
        let mut line = [0; 128];
        let length = self.statistics.read_at(&mut line, 0).ok()?;
        let mut numbers =
            str::from_utf8(&line[..length]).ok()?.split(' ').skip(1).map(str::parse::<usize>);
        let (resident, of_files) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        let pages = if self.counts_code { resident } else { resident.saturating_sub(of_files) };
        Some((pages * self.page_bytes).saturating_add(more_bytes) > self.memory_bytes.load(Relaxed))
    }
}

// SAFETY: each call is passed on to mimalloc as it came.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.make_room(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.make_room(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        self.make_room(new_size);
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.realloc(pointer, layout, new_size) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}
