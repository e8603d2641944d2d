//! Drives a shard that has no thread of its own, with blocking calls.

use std::cell::RefCell;
use std::ops::Deref;

use stoa_io::StorageError;
use stoa_shard::Shard;
use stoa_storage::{JobTarget, Maintainer, ShardAccess, Unavailable};

/// The I/O that a shard leaves to its driver.
pub trait BlockingDriver {
    /// Returns once both manifest slots cover all that the shard has accepted.
    fn run_until_settled(&mut self) -> Result<(), StorageError>;

    /// Tells the shard how much room its disk has, if the disk can say.
    fn measure_space(&mut self);
}

impl BlockingDriver for Shard {
    fn run_until_settled(&mut self) -> Result<(), StorageError> {
        loop {
            self.stop_lingering();
            while let Some(operation) = self.next_operation() {
                let completion = operation.run(&self.context().store);
                self.complete(completion);
            }
            self.take_advanced().for_each(drop);
            match self.failure() {
                Some(error) => return Err(error.clone()),
                None if self.is_settled() => return Ok(()),
                None => self.settle(),
            }
        }
    }

    fn measure_space(&mut self) {
        if let Ok(space) = self.context().store.space() {
            self.note_space(space);
        }
    }
}

/// A shard on the thread of its own maintenance.
#[derive(Debug)]
pub struct StandaloneShard(RefCell<Shard>);

impl StandaloneShard {
    pub fn maintained(shard: Shard) -> Maintainer<StandaloneShard> {
        let context = shard.context().clone();
        Maintainer::new(StandaloneShard(RefCell::new(shard)), context)
    }

    pub fn into_inner(self) -> Shard {
        self.0.into_inner()
    }
}

impl Deref for StandaloneShard {
    type Target = RefCell<Shard>;

    fn deref(&self) -> &RefCell<Shard> {
        &self.0
    }
}

impl ShardAccess for StandaloneShard {
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn JobTarget) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        Ok(work(&mut *self.borrow_mut()))
    }

    fn settle(&self) -> Result<(), Unavailable> {
        let shard = &mut *self.borrow_mut();
        shard.run_until_settled().map_err(|_| Unavailable(shard.id()))
    }
}
