//! Nodes that beat, stall and evict each other, on a bucket whose writes may be lost or late.

use std::sync::Arc;

use stoa_catalog::Catalog;
use stoa_io::{Clock, StorageError};
use stoa_remote::{BEAT_MS, CatalogSwap, ClusterCatalog, Lease, Membership, Roster};

use crate::bucket::SimulatedBucket;
use crate::clock::SimulatedClock;
use crate::tests::seeds;

const SHARDS: u16 = 4;

struct Node {
    membership: Membership,
    lease: Lease,
    asleep_until_ms: i64,
}

impl Node {
    fn new(bucket: &SimulatedBucket, clock: &Arc<SimulatedClock>) -> Node {
        let membership = Membership::new(bucket.shared(), clock.clone(), SHARDS);
        Node { membership, lease: Lease::new(clock.clone()), asleep_until_ms: 0 }
    }

    /// Returns false if it has been evicted.
    fn take_turn(&mut self) -> Result<bool, StorageError> {
        let (id, Some(polled)) = (self.membership.id, self.membership.poll(&self.lease)?) else {
            return Ok(false);
        };
        if self.membership.roster.member(id).is_some() {
            self.lease.extend(&polled);
        }
        self.membership.change(|roster| roster.join(id, ""))?;
        self.membership.evict_the_silent().map(|_| true)
    }
}

#[test]
fn a_node_loses_its_place_only_after_its_lease() {
    for seed in seeds(20) {
        let (bucket, clock, mut random) = (
            SimulatedBucket::new(seed),
            Arc::new(SimulatedClock::default()),
            fastrand::Rng::with_seed(seed),
        );
        let (mut nodes, mut evictions) = ([(); 3].map(|()| Node::new(&bucket, &clock)), 0);
        bucket.set_flakiness(60);
        for _ in 0..1500 {
            clock.advance(random.i64(0..BEAT_MS / 2));
            match random.u8(..60) {
                0 => bucket.fail_after(random.u64(..3)),
                1..6 => bucket.heal(),
                6 => {
                    nodes[random.usize(..3)].asleep_until_ms =
                        clock.steady_ms() + random.i64(0..12 * BEAT_MS)
                }
                _ => {}
            }
            let node = &mut nodes[random.usize(..3)];
            if clock.steady_ms() >= node.asleep_until_ms && matches!(node.take_turn(), Ok(false)) {
                assert!(!node.lease.holds(), "seed {seed}");
                (*node, evictions) = (Node::new(&bucket, &clock), evictions + 1);
            }
            let members = Roster::read_nodes(&bucket).unwrap();
            for node in nodes.iter().filter(|node| node.lease.holds()) {
                assert!(
                    members.iter().any(|member| member.id == node.membership.id),
                    "seed {seed}"
                );
            }
        }
        assert!(evictions > 0, "seed {seed}");
    }
}

#[test]
fn a_change_to_the_catalog_is_made_once_whatever_its_writer_is_told() {
    let (bucket, clock) = (SimulatedBucket::new(1), SimulatedClock::default());
    let create = || {
        ClusterCatalog::new(Arc::new(Catalog::new(1, &clock)), &clock)
            .create(&bucket, None)
            .unwrap()
            .is_some()
    };
    assert_eq!([create(), create()], [true, false]);
    bucket.set_flakiness(200);
    for round in 1..100 {
        let (stored, version) = ClusterCatalog::read(&bucket).unwrap();
        let replace = || {
            let next = Arc::new(stored.catalog.successor());
            CatalogSwap::new(stored.clone(), version.clone(), next, &clock)
                .carry_out(&bucket)
                .unwrap()
        };
        assert_eq!([replace(), replace()], [true, false]);
        assert_eq!(ClusterCatalog::read(&bucket).unwrap().0.catalog.version.0, round);
    }
}

#[test]
fn a_change_in_doubt_cannot_arrive_late_once_it_has_been_resolved() {
    for seed in super::seeds(40) {
        let (simulated, clock) = (SimulatedBucket::new(seed), SimulatedClock::default());
        let bucket = simulated.shared();
        let stored = ClusterCatalog::new(Arc::new(Catalog::new(1, &clock)), &clock);
        let version = stored.create(&*bucket, None).unwrap().unwrap();
        let next = Arc::new(stored.catalog.successor());
        let swap = CatalogSwap::new(stored, version, next, &clock);
        simulated.fail_after(0);
        assert!(swap.carry_out(&*bucket).is_err() && swap.resolve(&*bucket).is_err());
        simulated.heal();
        swap.resolve(&*bucket).unwrap();
        let found = || ClusterCatalog::read(&*bucket).unwrap().0.catalog.version.0;
        assert_eq!(found(), 1);
        simulated.deliver_late_writes();
        assert_eq!(found(), 1);
    }
}
