//! Idempotent and transactional producers, with the clock in hand.

use stoa_format::{
    Batch, Codec, Epoch, Offset, PartitionId, Producer, ProducerId, Sequence, ViewName,
};
use stoa_io::{DAY_MS, MINUTE_MS};
use stoa_offline::BlockingDriver;
use stoa_shard::{Additions, AppendError, Caller, Committed, Decision, TransactionError};

use crate::bench::{Bench, VIEW, batch};

pub(super) fn id() -> ViewName {
    ViewName::new(VIEW, "writer")
}

pub(super) fn send(
    bench: &Bench,
    producer: Producer,
    first: i32,
    transactional: bool,
    value: &str,
) -> Result<i64, AppendError> {
    let outcome = bench.append(
        "t",
        0,
        &batch(
            Codec::None,
            Some(Sequence { producer, first, transactional }),
            &[("k", Some(value))],
        ),
    );
    bench.settle();
    outcome
}

fn setup(settings: &[(&str, &str)]) -> (Bench, Producer) {
    let bench = Bench::new();
    bench.create("t", 1, settings);
    let producer = bench.shard().init_transactional(&id(), MINUTE_MS, None).unwrap().unwrap();
    (bench, producer)
}

pub(super) fn begin(bench: &Bench, producer: Producer) {
    let added = Additions {
        partitions: vec![bench.topic("t").at(PartitionId(0))],
        group: Some(ViewName::new(VIEW, "g")),
    };
    let shard = &mut *bench.shard();
    let (serial, _) = shard.add_to_transaction(&id(), producer, &added).unwrap();
    shard.enlist(producer, serial, &added);
}

/// What the host does for every transaction that is decided or overdue.
fn finish_all(bench: &Bench) {
    let shard = &mut *bench.shard();
    for id in shard.unfinished_transactions() {
        let decision = shard.state().transactions.decision(&id).unwrap();
        shard.mark(&decision);
        shard.complete_transaction(&id, &decision);
    }
    shard.run_until_settled().unwrap();
}

pub(super) fn end(bench: &Bench, producer: Producer, commit: bool) {
    bench.shard().decide(&id(), producer, commit).unwrap();
    finish_all(bench);
}

#[test]
fn any_of_the_last_five_batches_is_stored_once_also_after_a_crash() {
    let (mut bench, _) = setup(&[]);
    let producer = Producer { id: ProducerId(5), epoch: 3 };
    (0..6).for_each(|sequence| {
        assert_eq!(send(&bench, producer, sequence, false, "v"), Ok(sequence.into()))
    });
    bench.maintain("t");
    bench.disk.cut_power();
    bench.restart().unwrap();
    (1..6).for_each(|sequence| {
        assert_eq!(send(&bench, producer, sequence, false, "v"), Ok(sequence.into()))
    });
    for received in [0, 7] {
        assert_eq!(
            send(&bench, producer, received, false, "v"),
            Err(AppendError::OutOfSequence { expected: 6, received })
        );
    }
    assert_eq!(
        send(&bench, Producer { epoch: 2, ..producer }, 6, false, "v"),
        Err(AppendError::OldProducerEpoch)
    );
    assert_eq!(
        send(&bench, Producer { epoch: 4, ..producer }, 6, false, "v"),
        Err(AppendError::OutOfSequence { expected: 0, received: 6 })
    );
    assert_eq!(bench.offsets("t").len(), 6);
}

#[test]
fn idle_producers_and_transactional_ids_are_forgotten() {
    let (bench, producer) = setup(&[]);
    send(&bench, producer, 0, false, "v").unwrap();
    bench.advance(7 * DAY_MS + 1);
    let topic = bench.topic("t");
    assert!(bench.shard().producers(&topic, PartitionId(0)).unwrap().is_empty());
    assert_eq!(bench.shard().transaction(&id()).unwrap_err(), TransactionError::NotFound);
    assert_eq!(send(&bench, producer, 7, false, "v"), Ok(1));
}

#[test]
fn a_crash_does_not_bring_back_the_batches_of_a_forgotten_producer() {
    let (mut bench, producer) = setup(&[]);
    for sequence in [0, 1] {
        send(&bench, producer, sequence, false, "old").unwrap();
    }
    bench.clock.advance(7 * DAY_MS + 1);
    bench.shard().tick();
    assert_eq!(send(&bench, producer, 0, false, "new"), Ok(2));
    bench.restart().unwrap();
    assert_eq!(send(&bench, producer, 0, false, "new"), Ok(2));
    assert_eq!(send(&bench, producer, 1, false, "new"), Ok(3));
}

#[test]
fn an_open_transaction_holds_consumers_back_but_not_queries_or_later_segments() {
    let (bench, producer) = setup(&[]);
    bench.produce("t", &[("before", None)]);
    begin(&bench, producer);
    send(&bench, producer, 0, true, "open").unwrap();
    bench.maintain("t");
    bench.produce("t", &[("after", None)]);
    bench.maintain("t");
    assert_eq!(
        (bench.offsets("t"), bench.scan(&bench.topic("t")).unwrap().num_rows()),
        (vec![0], 2)
    );
    assert_eq!(bench.files(".parquet").len(), 1);
    end(&bench, producer, true);
    assert_eq!(bench.offsets("t"), [0, 1, 2]);
}

#[test]
fn an_aborted_value_never_supersedes_a_committed_one_and_is_then_forgotten() {
    let (bench, producer) = setup(&[("cleanup.policy", "compact")]);
    for (sequence, commit) in [(0, true), (1, false)] {
        begin(&bench, producer);
        send(&bench, producer, sequence, true, &commit.to_string()).unwrap();
        end(&bench, producer, commit);
    }
    bench.maintain("t");
    assert_eq!(bench.consume_by("t", 0, 100).unwrap(), [(0, "k".into(), Some("true".into()))]);
    let at = bench.topic("t").at(PartitionId(0));
    assert!(bench.shard().state().partition(at).unwrap().aborted.is_empty());
}

#[test]
fn a_partition_takes_transactional_rows_only_while_it_is_in_the_transaction() {
    let (bench, producer) = setup(&[]);
    assert_eq!(send(&bench, producer, 0, true, "v"), Err(AppendError::NotInTransaction));
    begin(&bench, producer);
    end(&bench, producer, true);
    assert_eq!(send(&bench, producer, 0, true, "v"), Err(AppendError::NotInTransaction));
}

#[test]
fn a_new_producer_aborts_and_fences_the_old_one() {
    let (bench, old) = setup(&[]);
    begin(&bench, old);
    send(&bench, old, 0, true, "v").unwrap();
    assert_eq!(bench.shard().init_transactional(&id(), MINUTE_MS, None), Ok(None));
    finish_all(&bench);
    assert!(
        bench.shard().init_transactional(&id(), MINUTE_MS, None).unwrap().unwrap().epoch
            > old.epoch
    );
    assert_eq!(send(&bench, old, 1, true, "v"), Err(AppendError::OldProducerEpoch));
    assert_eq!(bench.shard().decide(&id(), old, true), Err(TransactionError::Fenced));
    assert_eq!(
        bench.shard().init_transactional(&id(), MINUTE_MS, Some(old)),
        Err(TransactionError::Fenced)
    );
    assert_eq!(bench.offsets("t"), [0; 0]);
}

#[test]
fn offsets_of_a_dead_producer_are_unstable_until_the_timeout_and_then_gone() {
    let (bench, producer) = setup(&[]);
    let (group, at) = (ViewName::new(VIEW, "g"), bench.topic("t").at(PartitionId(0)));
    let offsets = |offset| {
        [(at, Committed { offset: Offset(offset), epoch: Epoch(-1), metadata: String::new() })]
            .into()
    };
    let fetch = || {
        bench
            .shard()
            .fetch_offsets(&group, Caller::OUTSIDER)
            .map(|found| (found.committed.unwrap()[&at].offset.0, found.unstable.len()))
    };
    bench.shard().commit_offsets(&group, Caller::OUTSIDER, offsets(1)).unwrap();
    begin(&bench, producer);
    bench
        .shard()
        .commit_offsets_in_transaction(&group, Caller::OUTSIDER, producer, offsets(2))
        .unwrap();
    bench.advance(MINUTE_MS);
    finish_all(&bench);
    assert_eq!(fetch(), Ok((1, 1)));
    bench.advance(1);
    finish_all(&bench);
    assert_eq!(fetch(), Ok((1, 0)));
    assert_eq!(bench.shard().decide(&id(), producer, true), Err(TransactionError::TimedOut));
    assert!(
        bench.shard().init_transactional(&id(), MINUTE_MS, Some(producer)).unwrap().is_some(),
        "it can begin again"
    );
}

#[test]
fn a_decision_outlives_a_crash_before_its_markers() {
    let (mut bench, producer) = setup(&[]);
    begin(&bench, producer);
    send(&bench, producer, 0, true, "v").unwrap();
    bench.shard().decide(&id(), producer, true).unwrap();
    bench.settle();
    bench.disk.cut_power();
    bench.restart().unwrap();
    finish_all(&bench);
    assert_eq!(bench.offsets("t"), [0]);
    assert_eq!(bench.shard().decide(&id(), producer, true), Ok(()), "a repeated EndTxn succeeds");
}

#[test]
fn a_repair_never_commits_a_transaction_whose_abort_marker_was_lost() {
    let (mut bench, producer) = setup(&[]);
    begin(&bench, producer);
    send(&bench, producer, 0, true, "aborted").unwrap();
    let topic = bench.topic("t");
    let (segment, marker) = (
        bench.files(".segment").remove(0),
        bench.shard().snapshot(&topic).active.1[0].location.end(),
    );
    end(&bench, producer, false);
    begin(&bench, producer);
    send(&bench, producer, 1, true, "committed").unwrap();
    end(&bench, producer, true);
    // The commit after the row's is empty, and the next one ends the transaction.
    bench.disk.tamper(&segment, |bytes| {
        bytes[marker.next_multiple_of(4096) as usize..][..2 * 4096].fill(0xee)
    });
    super::recovery::repair_and_restart(&mut bench);
    assert_eq!(bench.consume_by("t", 0, 100).unwrap(), [(2, "k".into(), Some("committed".into()))]);
}

#[test]
fn a_log_that_ends_in_a_transaction_ends_in_a_marker_for_consumers() {
    let (bench, producer) = setup(&[]);
    begin(&bench, producer);
    send(&bench, producer, 0, true, "v").unwrap();
    end(&bench, producer, false);
    let bytes = bench.fetch("t", 0, 0, 1).unwrap();
    let marker = Batch::read(&mut &bytes[..]).unwrap();
    assert_eq!(
        (marker.is_control(), marker.record_count(), marker.end_offset()),
        (true, 1, Offset(2))
    );
}

#[test]
fn a_message_that_arrives_late_touches_no_other_transaction() {
    let bench = Bench::new();
    bench.create("t", 1, &[]);
    let (producer, at) =
        (Producer { id: ProducerId(7), epoch: 0 }, bench.topic("t").at(PartitionId(0)));
    let added = Additions { partitions: vec![at], group: None };
    let marker = |serial| Decision { producer, serial, commit: true, shards: Default::default() };
    let shard = &mut *bench.shard();
    shard.enlist(producer, 1, &added);
    shard.mark(&marker(1));
    shard.enlist(producer, 1, &added);
    assert!(shard.state().enlisted.is_empty());

    shard.enlist(producer, 2, &added);
    shard.enlist(producer, 1, &added);
    shard.mark(&marker(1));
    assert_eq!(shard.state().enlisted[&producer.id].serial, 2);
}
