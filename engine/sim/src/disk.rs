//! A disk in memory that keeps only the promises that a real one keeps.
//!
//! Contents, lengths and directory entries become durable separately. A power cut keeps, drops,
//! tears or garbles each sector that was not flushed. A failed flush leaves its bytes readable
//! and never writes them, as Linux does.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use stoa_io::{Access, Disk, File, SECTOR_BYTES, Space};

/// The unit in which a write can tear.
const TEAR_BYTES: usize = 512;

#[derive(Clone, Debug)]
pub struct SimulatedDisk(Arc<Mutex<Drive>>);

#[derive(Clone, Debug)]
struct Drive {
    random: fastrand::Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    steps: u64,
    failing_from: Option<u64>,
    failures: u64,
    lying_about: Option<&'static str>,
    refusing: Option<(&'static str, i32)>,
    capacity: u64,
    traffic: Traffic,
}

/// What the disk has been asked for. A read counts as the sectors that it touches.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) opened_files: u64,
    pub(crate) read_bytes: u64,
    pub(crate) written_bytes: u64,
}

#[derive(Clone, Debug, Default)]
struct Inode {
    visible: Vec<u8>,
    durable: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> SimulatedDisk {
        SimulatedDisk(Arc::new(Mutex::new(Drive {
            random: fastrand::Rng::with_seed(seed),
            inodes: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            steps: 0,
            failing_from: None,
            failures: 0,
            lying_about: None,
            refusing: None,
            capacity: 1 << 40,
            traffic: Traffic::default(),
        })))
    }

    fn drive(&self) -> MutexGuard<'_, Drive> {
        self.0.lock().expect("no holder panics")
    }
}

/// What tests do to the disk.
impl SimulatedDisk {
    /// Lets `steps` more changes succeed and fails all later ones.
    pub fn fail_after(&self, steps: u64) {
        self.fail_some_after(steps, u64::MAX);
    }

    /// The same, but only `count` changes fail.
    pub fn fail_some_after(&self, steps: u64, count: u64) {
        let mut drive = self.drive();
        (drive.failing_from, drive.failures) = (Some(drive.steps + steps), count);
    }

    pub fn reseed(&self, seed: u64) {
        self.drive().random.seed(seed);
    }

    /// Another disk with the same contents.
    pub fn duplicate(&self) -> SimulatedDisk {
        SimulatedDisk(Arc::new(Mutex::new(self.drive().clone())))
    }

    pub fn has_failed(&self) -> bool {
        let drive = self.drive();
        drive.failing_from.is_some_and(|from| drive.steps > from)
    }

    /// Ends the failures and keeps what was not flushed, as when only the process dies.
    pub fn heal(&self) {
        self.drive().failing_from = None;
    }

    /// Makes every file whose path contains `part` fail to open, as with no descriptors left.
    pub fn refuse_to_open(&self, part: Option<&'static str>) {
        self.refuse_to_open_with(part, libc::EMFILE);
    }

    pub fn refuse_to_open_with(&self, part: Option<&'static str>, error: i32) {
        self.drive().refusing = part.map(|part| (part, error));
    }

    /// Makes flushes of every path that contains `part` do nothing: a planted fault.
    pub fn skip_flushes_of(&self, part: &'static str) {
        self.drive().lying_about = Some(part);
    }

    /// What `work` asks of the disk.
    pub(crate) fn traffic_of(&self, work: impl FnOnce()) -> Traffic {
        self.drive().traffic = Traffic::default();
        work();
        self.drive().traffic
    }

    /// Puts a file on the disk, durably.
    pub(crate) fn plant(&self, path: &Path, bytes: &[u8]) {
        let drive = &mut *self.drive();
        drive.names.insert(path.to_owned(), drive.inodes.len());
        drive.inodes.push(Inode {
            visible: bytes.to_vec(),
            durable: bytes.to_vec(),
            ..Inode::default()
        });
        drive.make_name_durable(path);
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.drive().capacity = bytes;
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.drive().names.keys().cloned().collect()
    }

    /// Changes a file's bytes behind the engine's back.
    pub fn tamper(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let drive = &mut *self.drive();
        let inode = &mut drive.inodes[drive.names[path]];
        change(&mut inode.visible);
        inode.durable.clone_from(&inode.visible);
    }

    pub fn cut_power(&self) {
        let drive = &mut *self.drive();
        drive.failing_from = None;
        let paths: BTreeSet<_> =
            drive.names.keys().chain(drive.durable_names.keys()).cloned().collect();
        for path in paths {
            if drive.random.bool() {
                drive.make_name_durable(&path);
            }
        }
        drive.names.clone_from(&drive.durable_names);
        for inode in &mut drive.inodes {
            inode.tear(&mut drive.random);
            inode.visible.clone_from(&inode.durable);
        }
    }
}

impl Inode {
    fn persist(&mut self, from: usize, length: usize) {
        let end = (from + length).min(self.visible.len()).min(self.durable.len());
        if from < end {
            self.durable[from..end].copy_from_slice(&self.visible[from..end]);
        }
    }

    /// Writes back an arbitrary part of what is dirty, and forgets that the rest was.
    fn tear(&mut self, random: &mut fastrand::Rng) {
        if random.bool() {
            self.durable.resize(self.visible.len(), 0);
        }
        let gentle = random.bool();
        for sector in std::mem::take(&mut self.dirty_sectors) {
            let start = sector * SECTOR_BYTES;
            match random.u8(..if gentle { 32 } else { 4 }) {
                0 => {}
                1 => (0..SECTOR_BYTES)
                    .step_by(TEAR_BYTES)
                    .filter(|_| random.bool())
                    .for_each(|part| self.persist(start + part, TEAR_BYTES)),
                2 => {
                    let end = (start + SECTOR_BYTES).min(self.durable.len());
                    random.fill(self.durable.get_mut(start..end).unwrap_or_default());
                }
                _ => self.persist(start, SECTOR_BYTES),
            }
        }
    }
}

impl Drive {
    fn check_refusal(&self, path: &Path) -> io::Result<()> {
        let refusal = self.refusing.filter(|(part, _)| path.to_string_lossy().contains(part));
        refusal.map_or(Ok(()), |(_, error)| Err(io::Error::from_raw_os_error(error)))
    }

    fn step(&mut self) -> io::Result<()> {
        self.steps += 1;
        match self.failing_from {
            Some(from) if self.steps > from && self.steps - from <= self.failures => {
                Err(io::Error::other("simulated disk failure"))
            }
            _ => Ok(()),
        }
    }

    fn lies_about(&self, path: &Path) -> bool {
        self.lying_about.is_some_and(|part| path.to_string_lossy().contains(part))
    }

    fn make_name_durable(&mut self, path: &Path) {
        match self.names.get(path) {
            Some(&inode) => self.durable_names.insert(path.to_owned(), inode),
            None => self.durable_names.remove(path),
        };
    }

    fn free_bytes(&self) -> u64 {
        let used = self.names.values().map(|&inode| self.inodes[inode].visible.len() as u64);
        self.capacity.saturating_sub(used.sum())
    }

    fn grow(&mut self, inode: usize, length: usize) -> io::Result<()> {
        let current = self.inodes[inode].visible.len();
        if length > current {
            if (length - current) as u64 > self.free_bytes() {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.inodes[inode].visible.extend_from_slice(&vec![0; length - current]);
        }
        Ok(())
    }
}

impl Disk for SimulatedDisk {
    fn create(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        self.drive().check_refusal(path)?;
        {
            let drive = &mut *self.drive();
            drive.step()?;
            drive.names.insert(path.to_owned(), drive.inodes.len());
            drive.inodes.push(Inode::default());
        }
        self.open(path, access)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        self.drive().check_refusal(path)?;
        self.drive().traffic.opened_files += 1;
        let inode = *self.drive().names.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(Arc::new(SimulatedFile { disk: self.clone(), path: path.to_owned(), inode, access }))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let drive = self.drive();
        let inside = drive.names.keys().filter_map(|path| path.strip_prefix(directory).ok());
        let names: BTreeSet<_> = inside.filter_map(|path| path.iter().next()).collect();
        Ok(names.into_iter().map(|name| name.to_string_lossy().into_owned()).collect())
    }

    fn create_directory(&self, _: &Path) -> io::Result<()> {
        self.drive().step()
    }

    fn flush_directory(&self, directory: &Path) -> io::Result<()> {
        let drive = &mut *self.drive();
        drive.step()?;
        if !drive.lies_about(&directory.join(".")) {
            let all = drive.names.keys().chain(drive.durable_names.keys());
            let inside: Vec<_> =
                all.filter(|path| path.parent() == Some(directory)).cloned().collect();
            inside.iter().for_each(|path| drive.make_name_durable(path));
        }
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let drive = &mut *self.drive();
        drive.step()?;
        let inode = drive.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        drive.names.insert(to.to_owned(), inode);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let drive = &mut *self.drive();
        drive.step()?;
        drive.names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        let drive = self.drive();
        Ok(Space { total_bytes: drive.capacity, free_bytes: drive.free_bytes() })
    }
}

#[derive(Debug)]
struct SimulatedFile {
    disk: SimulatedDisk,
    path: PathBuf,
    inode: usize,
    access: Access,
}

impl File for SimulatedFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.disk.drive().inodes[self.inode].visible.len() as u64)
    }

    fn read(&self, position: u64, length: usize) -> io::Result<Bytes> {
        let mut drive = self.disk.drive();
        let sectors = (position as usize).saturating_add(length).div_ceil(SECTOR_BYTES)
            - position as usize / SECTOR_BYTES;
        drive.traffic.read_bytes = drive
            .traffic
            .read_bytes
            .saturating_add((sectors as u64).saturating_mul(SECTOR_BYTES as u64));
        let rest = drive.inodes[self.inode].visible.get(position as usize..);
        let bytes = rest.and_then(|rest| rest.get(..length)).ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Bytes::copy_from_slice(bytes))
    }

    fn write(&self, position: u64, bytes: &[u8]) -> io::Result<()> {
        let (start, end) = (position as usize, position as usize + bytes.len());
        if self.access == Access::Direct {
            let aligned = [start, end, bytes.as_ptr().addr()].map(|at| at % SECTOR_BYTES) == [0; 3];
            assert!(aligned, "the kernel would refuse this direct write");
        }
        let drive = &mut *self.disk.drive();
        drive.step()?;
        drive.grow(self.inode, end)?;
        drive.traffic.written_bytes += bytes.len() as u64;
        let inode = &mut drive.inodes[self.inode];
        inode.visible[start..end].copy_from_slice(bytes);
        inode.dirty_sectors.extend(start / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES));
        Ok(())
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        let drive = &mut *self.disk.drive();
        drive.step()?;
        drive.grow(self.inode, length as usize)
    }

    fn flush(&self) -> io::Result<()> {
        let drive = &mut *self.disk.drive();
        if let Err(error) = drive.step() {
            drive.inodes[self.inode].tear(&mut drive.random);
            return Err(error);
        }
        if !drive.lies_about(&self.path) {
            let inode = &mut drive.inodes[self.inode];
            inode.durable.extend_from_slice(&vec![0; inode.visible.len() - inode.durable.len()]);
            for sector in std::mem::take(&mut inode.dirty_sectors) {
                inode.persist(sector * SECTOR_BYTES, SECTOR_BYTES);
            }
        }
        Ok(())
    }
}
