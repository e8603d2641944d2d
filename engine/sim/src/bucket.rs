//! A bucket in memory. A write that fails may have been done, may be done later, or may never be.

#![cfg_attr(not(test), allow(dead_code, reason = "the fuzzers use no bucket"))]

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use stoa_io::{Bucket, Condition, File, Listed, Usage, Version};

#[derive(Clone, Debug)]
pub(crate) struct SimulatedBucket(Arc<Mutex<Objects>>);

#[derive(Debug)]
struct Objects {
    random: fastrand::Rng,
    stored: BTreeMap<String, Bytes>,
    /// Writes that their senders have given up, and that are still on their way.
    late: Vec<(String, Bytes, Condition)>,
    steps: u64,
    failing_from: Option<u64>,
    /// How many writes in 256 fail by themselves.
    flakiness: u8,
    ignores_conditions: bool,
}

fn version(bytes: &[u8]) -> Version {
    Version(format!("{:08x}-{}", crc32c::crc32c(bytes), bytes.len()))
}

impl SimulatedBucket {
    pub(crate) fn new(seed: u64) -> SimulatedBucket {
        SimulatedBucket(Arc::new(Mutex::new(Objects {
            random: fastrand::Rng::with_seed(seed),
            stored: BTreeMap::new(),
            late: Vec::new(),
            steps: 0,
            failing_from: None,
            flakiness: 0,
            ignores_conditions: false,
        })))
    }

    fn objects(&self) -> MutexGuard<'_, Objects> {
        self.0.lock().expect("no holder panics")
    }

    pub(crate) fn shared(&self) -> Arc<dyn Bucket> {
        Arc::new(self.clone())
    }

    /// Lets `steps` more changes go on, and fails all later ones.
    pub(crate) fn fail_after(&self, steps: u64) {
        let mut objects = self.objects();
        objects.failing_from = Some(objects.steps + steps);
    }

    pub(crate) fn has_failed(&self) -> bool {
        let objects = self.objects();
        objects.failing_from.is_some_and(|from| objects.steps > from)
    }

    pub(crate) fn heal(&self) {
        self.objects().failing_from = None;
    }

    pub(crate) fn forget_late_writes(&self) {
        self.objects().late.clear();
    }

    /// Lets every write arrive that is still on its way.
    pub(crate) fn deliver_late_writes(&self) {
        let objects = &mut *self.objects();
        for (name, bytes, condition) in std::mem::take(&mut objects.late) {
            objects.apply(&name, bytes, &condition);
        }
    }

    /// Makes some conditional writes fail, though never two in a row.
    pub(crate) fn set_flakiness(&self, in_256: u8) {
        self.objects().flakiness = in_256;
    }

    /// A planted fault.
    pub(crate) fn ignore_conditions(&self) {
        self.objects().ignores_conditions = true;
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.objects().stored.keys().cloned().collect()
    }
}

impl Objects {
    /// Returns whether the change fails. A late write may arrive first.
    fn step(&mut self) -> bool {
        if !self.late.is_empty() && self.random.u8(..4) == 0 {
            let (name, bytes, condition) =
                self.late.swap_remove(self.random.usize(..self.late.len()));
            self.apply(&name, bytes, &condition);
        }
        self.steps += 1;
        self.failing_from.is_some_and(|from| self.steps > from)
    }

    fn apply(&mut self, name: &str, bytes: Bytes, condition: &Condition) -> Option<Version> {
        let found = self.stored.get(name).map(|bytes| version(bytes));
        let holds = match condition {
            Condition::Always => true,
            Condition::Absent => found.is_none(),
            Condition::Unchanged(expected) => found.as_ref() == Some(expected),
        };
        (holds || self.ignores_conditions).then(|| {
            self.stored.insert(name.to_owned(), bytes.clone());
            version(&bytes)
        })
    }
}

impl Bucket for SimulatedBucket {
    fn url(&self) -> &str {
        "s3://simulated"
    }

    fn get(&self, name: &str) -> io::Result<(Bytes, Version)> {
        let bytes = self.objects().stored.get(name).cloned().ok_or(io::ErrorKind::NotFound)?;
        Ok((bytes.clone(), version(&bytes)))
    }

    fn get_range(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.get(name)?.0.slice(range.start as usize..range.end as usize))
    }

    fn get_all(&self, names: &[String]) -> io::Result<Vec<Bytes>> {
        names.iter().map(|name| Ok(self.get(name)?.0)).collect()
    }

    fn length(&self, name: &str) -> io::Result<u64> {
        Ok(self.get(name)?.0.len() as u64)
    }

    fn put(
        &self,
        name: &str,
        parts: &[Bytes],
        condition: &Condition,
    ) -> io::Result<Option<Version>> {
        let (objects, bytes) = (&mut *self.objects(), Bytes::from(parts.concat()));
        let fails = objects.step();
        let may_flake = *condition != Condition::Always && objects.steps % 2 == 0;
        if !(fails || may_flake && objects.random.u8(..) < objects.flakiness) {
            return Ok(objects.apply(name, bytes, condition));
        }
        match objects.random.u8(..3) {
            0 => drop(objects.apply(name, bytes, condition)),
            1 => objects.late.push((name.to_owned(), bytes, condition.clone())),
            _ => {}
        }
        Err(io::Error::other("simulated bucket failure"))
    }

    fn upload(&self, name: &str, file: &dyn File) -> io::Result<()> {
        self.put(name, &[file.read(0, file.length()? as usize)?], &Condition::Always).map(drop)
    }

    fn list(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        let objects = self.objects();
        let inside = objects.stored.iter().filter_map(|(name, bytes)| {
            let name = name.strip_prefix(folder)?.strip_prefix('/').filter(|name| *name > after)?;
            Some(Listed {
                name: name.to_owned(),
                length: bytes.len() as u64,
                version: version(bytes),
            })
        });
        Ok(inside.collect())
    }

    fn delete(&self, names: &[String]) -> io::Result<()> {
        let objects = &mut *self.objects();
        let fails = objects.step();
        for name in names {
            if !fails || objects.random.bool() {
                objects.stored.remove(name);
            }
        }
        if fails { Err(io::Error::other("simulated bucket failure")) } else { Ok(()) }
    }

    fn usage(&self) -> Usage {
        Usage { writes: self.objects().steps, ..Usage::default() }
    }
}
