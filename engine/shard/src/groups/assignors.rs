//! The broker's two ways of sharing partitions among members.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use stoa_format::{PartitionId, TableId, TablePartition};

pub type Assignment = BTreeSet<TablePartition>;

/// Each subscribed topic, with its partition count and its subscribers' positions, in order.
pub(super) type Subscribers = BTreeMap<TableId, (usize, Vec<usize>)>;

fn partitions(
    table: TableId,
    range: std::ops::Range<usize>,
) -> impl Iterator<Item = TablePartition> {
    range.map(move |number| TablePartition { table, partition: PartitionId(number as i32) })
}

/// Each subscriber gets one range of each topic, so equal topics can be joined by partition.
pub(super) fn range(topics: &Subscribers, members: usize) -> Vec<Assignment> {
    let mut shares = vec![Assignment::new(); members];
    for (table, (count, subscribers)) in topics {
        let start =
            |rank: usize| rank * (count / subscribers.len()) + rank.min(count % subscribers.len());
        for (rank, member) in subscribers.iter().enumerate() {
            shares[*member].extend(partitions(*table, start(rank)..start(rank + 1)));
        }
    }
    shares
}

/// Makes the shares as even as the subscriptions allow, and moves as few partitions as it can.
pub(super) fn uniform(topics: &Subscribers, before: &[&Assignment]) -> Vec<Assignment> {
    let (mut shares, mut taken) = (vec![Assignment::new(); before.len()], Assignment::new());
    for (member, share) in before.iter().enumerate() {
        let still_valid = |at: &&TablePartition| {
            let topic = topics.get(&at.table);
            topic.is_some_and(|(count, subscribers)| {
                (at.partition.0 as usize) < *count && subscribers.binary_search(&member).is_ok()
            })
        };
        shares[member].extend(share.iter().filter(still_valid).filter(|at| taken.insert(**at)));
    }
    // Topics with few subscribers leave little choice, so they go first.
    let mut ordered: Vec<_> = topics.iter().collect();
    ordered.sort_by_key(|(_, (_, subscribers))| subscribers.len());
    for (table, (count, subscribers)) in &ordered {
        let mut lightest: BinaryHeap<_> =
            subscribers.iter().map(|member| Reverse((shares[*member].len(), *member))).collect();
        for at in partitions(**table, 0..*count).filter(|at| !taken.contains(at)) {
            let Reverse((load, member)) =
                &mut *lightest.peek_mut().expect("a listed topic has a subscriber");
            shares[*member].insert(at);
            *load += 1;
        }
    }
    // Each move makes the shares more even, so this ends.
    while ordered
        .iter()
        .filter(|(table, (_, subscribers))| even_out(**table, subscribers, &mut shares))
        .count()
        > 0
    {}
    shares
}

/// Moves a topic's partitions from heavy subscribers to light ones. Returns whether any moved.
fn even_out(table: TableId, subscribers: &[usize], shares: &mut [Assignment]) -> bool {
    let of_topic = TablePartition { table, partition: PartitionId(0) }..=TablePartition {
        table,
        partition: PartitionId(i32::MAX),
    };
    let mut loads: BTreeSet<_> =
        subscribers.iter().map(|member| (shares[*member].len(), *member)).collect();
    let mut moved = false;
    while let (Some((heavy_load, heavy)), Some(&(light_load, light))) =
        (loads.pop_last(), loads.first())
        && heavy_load > light_load + 1
    {
        let Some(at) = shares[heavy].range(of_topic.clone()).next_back().copied() else { continue };
        shares[heavy].remove(&at);
        shares[light].insert(at);
        loads.pop_first();
        loads.extend([(heavy_load - 1, heavy), (light_load + 1, light)]);
        moved = true;
    }
    moved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uniform_shares_are_whole_even_and_sticky() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let (members, counts) = (
                random.usize(1..9),
                [random.usize(1..30), random.usize(1..30), random.usize(1..4)],
            );
            let topics = |members| -> Subscribers {
                counts
                    .iter()
                    .zip(0..)
                    .map(|(count, id)| (TableId([id; 16]), (*count, (0..members).collect())))
                    .collect()
            };
            let nothing = Assignment::new();
            let before = uniform(&topics(members), &vec![&nothing; members]);
            let after =
                uniform(&topics(members + 1), &before.iter().chain([&nothing]).collect::<Vec<_>>());
            let (sizes, total) = (after.iter().map(Assignment::len), counts.iter().sum::<usize>());
            assert_eq!(
                (
                    after.iter().flatten().collect::<std::collections::BTreeSet<_>>().len(),
                    sizes.clone().sum()
                ),
                (total, total)
            );
            assert!(sizes.clone().max().unwrap() - sizes.min().unwrap() <= 1);
            assert!(
                before.iter().zip(&after).all(|(before, after)| after.is_subset(before)),
                "only the new member gains"
            );
        }
    }

    #[test]
    fn range_shares_line_up_across_equal_topics() {
        let topics: Subscribers = [0, 1].map(|id| (TableId([id; 16]), (5, vec![0, 1]))).into();
        let numbers =
            |share: &Assignment| share.iter().map(|at| at.partition.0).collect::<Vec<_>>();
        assert_eq!(
            range(&topics, 2).iter().map(numbers).collect::<Vec<_>>(),
            [vec![0, 1, 2, 0, 1, 2], vec![3, 4, 3, 4]]
        );
    }
}
