use bytes::Bytes;
use stoa_catalog::{Principal, TableName};
use stoa_format::{Epoch, Offset, PartitionId, Producer, ProducerId, ViewName};
use stoa_io::{DAY_MS, MINUTE_MS, SECOND_MS};
use stoa_shard::{
    Answer, Assignment, BeatRequest, Caller, Committed, GroupError, JoinRequest, Joined, Offsets,
    Protocol, SyncRequest, Synced, Targets,
};

use crate::bench::{Bench, VIEW};

const SESSION_MS: i64 = 10 * SECOND_MS;

fn group() -> ViewName {
    ViewName::new(VIEW, "g")
}

fn setup() -> Bench {
    let bench = Bench::new();
    bench.create("t", 4, &[]);
    bench
}

fn request(member_id: &str) -> JoinRequest {
    JoinRequest {
        member_id: member_id.into(),
        session_timeout_ms: SESSION_MS,
        rebalance_timeout_ms: MINUTE_MS,
        protocol_type: "connect".into(),
        protocols: vec![Protocol {
            name: "p".into(),
            metadata: Bytes::from_static(b"\xff not a consumer's"),
        }],
        ..JoinRequest::default()
    }
}

fn join(bench: &Bench, request: JoinRequest) -> Answer<Joined> {
    bench.shard().join_group(&group(), request)
}

fn now<T>(mut answer: Answer<T>) -> Result<T, GroupError> {
    answer.try_recv().expect("it is answered")
}

fn caller(joined: &Joined) -> Caller<'_> {
    Caller { member_id: &joined.member_id, instance_id: None, generation: joined.generation }
}

/// A leader gives each member its own ID as its share.
fn sync(bench: &Bench, joined: &Joined) -> Answer<Synced> {
    let assignments =
        joined.members.iter().map(|member| (member.id.clone(), member.id.clone().into())).collect();
    bench.shard().sync_group(
        &group(),
        caller(joined),
        SyncRequest { assignments, ..SyncRequest::default() },
    )
}

fn stable(bench: &Bench, request: JoinRequest) -> Joined {
    let joined = now(join(bench, request)).unwrap();
    now(sync(bench, &joined)).unwrap();
    joined
}

fn heartbeat(bench: &Bench, joined: &Joined) -> Result<(), GroupError> {
    bench.shard().heartbeat(&group(), caller(joined))
}

fn commit(bench: &Bench, group: &ViewName, caller: Caller<'_>) -> Result<(), GroupError> {
    let offsets = [(
        bench.topic("t").at(PartitionId(0)),
        Committed { offset: Offset(5), epoch: Epoch(-1), metadata: "m".into() },
    )];
    bench.shard().commit_offsets(group, caller, offsets.into())
}

fn offset_count(bench: &Bench) -> Option<usize> {
    bench.shard().fetch_offsets(&group(), Caller::OUTSIDER).unwrap().committed.map(Offsets::len)
}

#[test]
fn a_new_member_starts_a_rebalance_that_fences_the_old_generation() {
    let bench = setup();
    let old = stable(&bench, request(""));
    let second = join(&bench, request(""));
    assert_eq!(heartbeat(&bench, &old), Err(GroupError::Rebalancing));
    assert_eq!(
        commit(&bench, &group(), caller(&old)),
        Ok(()),
        "a member commits before it rejoins"
    );
    let (leader, second) =
        (now(join(&bench, request(&old.member_id))).unwrap(), now(second).unwrap());
    assert_eq!((leader.generation, leader.members.len(), second.members.len()), (2, 2, 0));
    assert_eq!(leader.members[0].metadata, request("").protocols[0].metadata);

    let waiting = sync(&bench, &second);
    now(sync(&bench, &leader)).unwrap();
    assert_eq!(now(waiting).unwrap().assignment, second.member_id);
    assert_eq!(commit(&bench, &group(), caller(&old)), Err(GroupError::IllegalGeneration));
    assert_eq!(commit(&bench, &group(), Caller::OUTSIDER), Err(GroupError::UnknownMember));
}

#[test]
fn a_waiting_member_outlives_its_session_and_one_that_never_rejoins_is_dropped() {
    let bench = setup();
    let slow = stable(&bench, request(""));
    let mut waiting = join(&bench, request(""));
    for _ in 0..11 {
        bench.advance(SESSION_MS / 2);
        assert_eq!(heartbeat(&bench, &slow), Err(GroupError::Rebalancing));
        assert!(waiting.try_recv().is_err());
    }
    bench.advance(SESSION_MS / 2);
    assert_eq!(now(waiting).unwrap().members.len(), 1);
    assert_eq!(heartbeat(&bench, &slow), Err(GroupError::UnknownMember));
}

#[test]
fn an_id_that_never_returns_expires_and_the_rebalance_completes() {
    let bench = setup();
    assert!(matches!(
        now(join(&bench, JoinRequest { takes_id_first: true, ..request("") })),
        Err(GroupError::MemberIdRequired(_))
    ));
    let mut waiting = join(&bench, request(""));
    assert!(waiting.try_recv().is_err());
    bench.advance(SESSION_MS);
    assert_eq!(now(waiting).unwrap().generation, 1);
}

#[test]
fn a_returning_static_leader_fences_its_old_id_and_causes_no_rebalance() {
    let bench = setup();
    let static_request = |can_skip_assignment| JoinRequest {
        instance_id: Some("i".into()),
        can_skip_assignment,
        ..request("")
    };
    let first = stable(&bench, static_request(true));
    let second = now(join(&bench, static_request(true))).unwrap();
    assert_eq!(
        (second.generation, second.skip_assignment, &second.leader),
        (1, true, &second.member_id)
    );
    assert_eq!(
        bench.shard().heartbeat(&group(), Caller { instance_id: Some("i"), ..caller(&first) }),
        Err(GroupError::FencedInstance)
    );
    let third = now(join(&bench, static_request(false))).unwrap();
    assert_eq!((third.generation, &third.leader), (1, &second.member_id));
    assert_eq!(now(sync(&bench, &third)).unwrap().assignment, first.member_id);
}

#[test]
fn the_initial_delay_gathers_members_into_one_generation() {
    let bench = setup();
    bench
        .change(|catalog, _| {
            catalog.configure_view(
                VIEW,
                &[("group.initial.rebalance.delay.ms", "3000")].into_iter().collect(),
            )
        })
        .unwrap();
    let first = join(&bench, request(""));
    bench.advance(2000);
    let second = join(&bench, request(""));
    bench.advance(3000);
    assert_eq!([first, second].map(|answer| now(answer).unwrap().generation), [1, 1]);
}

#[test]
fn members_and_offsets_carry_on_after_a_crash() {
    let mut bench = setup();
    let member = stable(&bench, request(""));
    commit(&bench, &group(), caller(&member)).unwrap();
    bench.settle();
    bench.disk.cut_power();
    bench.restart().unwrap();
    assert_eq!((heartbeat(&bench, &member), offset_count(&bench)), (Ok(()), Some(1)));
}

#[test]
fn offsets_stay_while_the_group_is_in_use_and_go_when_it_has_been_idle() {
    let bench = setup();
    let member = stable(&bench, request(""));
    commit(&bench, &group(), caller(&member)).unwrap();
    bench.clock.advance(30 * DAY_MS);
    heartbeat(&bench, &member).unwrap();
    bench.advance(1);
    assert_eq!(bench.shard().delete_group(&group()), Err(GroupError::NotEmpty));

    let generation = || bench.shard().describe_group(&group()).map(|group| group.generation);
    bench.advance(SESSION_MS);
    assert_eq!(generation(), Ok(2));
    bench.advance(6 * DAY_MS);
    assert_eq!((generation(), offset_count(&bench)), (Ok(0), Some(1)), "membership goes first");
    bench.advance(DAY_MS);
    assert_eq!((generation(), offset_count(&bench)), (Err(GroupError::NotFound("g".into())), None));
}

#[test]
fn offsets_go_with_their_topic() {
    let bench = setup();
    commit(&bench, &group(), Caller::OUTSIDER).unwrap();
    bench.change(|catalog, _| catalog.drop_table(VIEW, &TableName::topic("t"))).unwrap();
    bench.create("t", 4, &[]);
    assert_eq!(offset_count(&bench), Some(0));
}

#[test]
fn one_group_more_than_max_groups_is_refused() {
    let bench = setup();
    bench
        .change(|catalog, _| {
            catalog.configure_view(VIEW, &[("max.groups", "1")].into_iter().collect())
        })
        .unwrap();
    let other = ViewName::new(VIEW, "other");
    commit(&bench, &other, Caller::OUTSIDER).unwrap();
    assert_eq!(now(join(&bench, request(""))).unwrap_err(), GroupError::TooManyGroups(1));
    bench.shard().delete_group(&other).unwrap();
    assert!(now(join(&bench, request(""))).is_ok());
}

fn beat(
    bench: &Bench,
    member_id: &str,
    epoch: i32,
    owned: &Assignment,
) -> Result<(i32, Assignment), GroupError> {
    let (pattern, owned_now) = (Some("t.*".into()), Some(owned.clone()));
    let request = BeatRequest {
        member_id: member_id.into(),
        epoch,
        rebalance_timeout_ms: Some(MINUTE_MS),
        pattern,
        owned: owned_now,
        principal: Principal::anonymous(group().view, [127, 0, 0, 1].into(), false),
        ..Default::default()
    };
    let beat = bench.shard().consumer_heartbeat(&group(), request)?;
    Ok((beat.epoch, beat.assignment.unwrap_or_else(|| owned.clone())))
}

#[test]
fn a_partition_moves_only_after_its_owner_gave_it_up_even_across_a_restart() {
    let (mut bench, nothing) = (setup(), Assignment::new());
    let (first_epoch, all) = beat(&bench, "a", 0, &nothing).unwrap();
    let (epoch, empty) = beat(&bench, "b", 0, &nothing).unwrap();
    let (unchanged_epoch, kept) = beat(&bench, "a", first_epoch, &all).unwrap();
    assert_eq!((all.len(), empty.len(), kept.len(), unchanged_epoch), (4, 0, 2, first_epoch));
    bench.settle();
    bench.restart().unwrap();
    let (epoch, still_empty) = beat(&bench, "b", epoch, &nothing).unwrap();
    assert_eq!(still_empty, nothing);
    assert_eq!(beat(&bench, "a", first_epoch, &kept).unwrap(), (epoch, kept.clone()));
    assert_eq!(beat(&bench, "b", epoch, &nothing).unwrap().1, &all - &kept);
    assert_eq!(beat(&bench, "a", first_epoch, &all), Err(GroupError::FencedEpoch));
}

#[test]
fn a_transaction_with_a_stale_member_epoch_gets_the_error_that_producers_survive() {
    let bench = setup();
    let (epoch, _) = beat(&bench, "a", 0, &Assignment::new()).unwrap();
    let stale = Caller { member_id: "a", instance_id: None, generation: epoch - 1 };
    assert_eq!(commit(&bench, &group(), stale), Err(GroupError::StaleEpoch));
    let producer = Producer { id: ProducerId(1), epoch: 0 };
    let outcome =
        bench.shard().commit_offsets_in_transaction(&group(), stale, producer, Offsets::new());
    assert_eq!(outcome, Err(GroupError::IllegalGeneration.into()));
}

#[test]
fn a_member_with_no_time_to_give_partitions_up_is_told_that_it_is_out() {
    let bench = setup();
    let (epoch, all) = beat(&bench, "a", 0, &Assignment::new()).unwrap();
    let request = BeatRequest {
        member_id: "a".into(),
        epoch,
        rebalance_timeout_ms: Some(0),
        pattern: Some(String::new()),
        owned: Some(all),
        ..Default::default()
    };
    let outcome = bench.shard().consumer_heartbeat(&group(), request);
    assert_eq!(outcome.unwrap_err(), GroupError::UnknownMember);
}

#[test]
fn a_large_group_goes_on_while_its_partitions_are_assigned_elsewhere() {
    let bench = setup();
    bench.create("wide", 12_000, &[]);
    let beat = |member_id: &str, epoch| {
        let request = BeatRequest {
            member_id: member_id.into(),
            epoch,
            rebalance_timeout_ms: Some(MINUTE_MS),
            topics: Some(vec!["wide".into()]),
            owned: (epoch == 0).then(Assignment::new),
            ..Default::default()
        };
        let mut slow = None;
        let beat = bench.shard().quick_consumer_heartbeat(&group(), request, Ok(()), &mut slow);
        beat.map(|beat| (beat.epoch, beat.assignment.map(|share| share.len()), slow)).unwrap()
    };
    let finish = |targets: Option<Targets>| {
        let mut targets = targets.unwrap();
        targets.assign();
        bench.shard().take_targets(&group(), targets);
    };
    let (epoch, share, lost) = beat("a", 0);
    assert_eq!((epoch, share), (1, Some(0)));
    drop(lost);
    let (.., for_one) = beat("a", epoch);
    assert!(beat("b", 0).2.is_none(), "one assignment is worked out at a time");
    finish(for_one);
    let (epoch, share, for_two) = beat("b", epoch);
    assert_eq!((epoch, share), (2, Some(0)));
    finish(for_two);
    assert_eq!([beat("a", 1).1, beat("b", epoch).1], [Some(6000); 2]);
}

#[test]
fn a_pattern_picks_up_a_new_topic() {
    let bench = setup();
    let (epoch, owned) = beat(&bench, "a", 0, &Assignment::new()).unwrap();
    bench.create("t2", 3, &[]);
    bench.create("not-t", 9, &[]);
    assert_eq!(beat(&bench, "a", epoch, &owned).unwrap().1.len(), 7);
}

#[test]
fn an_empty_group_changes_protocol_and_keeps_its_offsets() {
    let bench = setup();
    let member = stable(&bench, request(""));
    commit(&bench, &group(), caller(&member)).unwrap();
    assert_eq!(beat(&bench, "a", 0, &Assignment::new()), Err(GroupError::OtherProtocol));
    bench.shard().leave_group(&group(), &[(&member.member_id, None)]).unwrap();
    beat(&bench, "a", 0, &Assignment::new()).unwrap();
    bench.advance(45 * SECOND_MS);
    assert!(now(join(&bench, request(""))).is_ok());
    assert_eq!(offset_count(&bench), Some(1));
}
