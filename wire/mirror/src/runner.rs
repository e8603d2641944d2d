//! Runs each mirror that the catalog has, for as long as this node is the one that runs them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stoa_engine::host::Engine;
use stoa_engine::ids::{PartitionId, ViewId};
use stoa_engine::mirror::{Mirror, Nonce, encode};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use crate::client::source::{Address, Cluster, Room, Source};
use crate::copier::{Assigned, Copier, Shared};
use crate::error::Result;
use crate::link::Link;
use crate::registry::Schemas;
use crate::report::{Findings, Part, Problem, Report};
use crate::{acls, groups, topics};

/// How soon a node notices that it is to run the mirrors, and how often each reports.
const TICK: Duration = Duration::from_millis(250);
/// From one reading of a source's topics, groups, ACLs or schemas to the next. A slow one is repeated less often.
const PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(60);

fn usual_pause(began: Instant) -> Duration {
    (10 * began.elapsed()).clamp(PAUSE, MAX_PAUSE)
}

fn pause_after(began: Instant, findings: &Findings) -> Duration {
    if findings.problems.is_empty() {
        usual_pause(began)
    } else {
        PAUSE.max(began.elapsed()).min(5 * PAUSE)
    }
}

/// Until it is dropped. The process must have a default `rustls` provider.
pub async fn run_mirrors(engine: Engine) {
    let (mut catalogs, room) = (engine.watch_catalog(), Room::new(engine.memory().requests));
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<Nonce, AbortHandle>::new());
    loop {
        let catalog = catalogs.borrow_and_update().clone();
        let all = catalog
            .views()
            .flat_map(|view| view.mirrors().map(|mirror| (mirror.id, (view.id, mirror))));
        let wanted =
            HashMap::<_, _>::from_iter(all.filter(|(_, (_, mirror))| mirror.promoted.is_none()));
        let runs = engine.runs_mirrors();
        running
            .extract_if(|id, task| !runs || !wanted.contains_key(id) || task.is_finished())
            .for_each(|(_, task)| task.abort());
        while tasks.try_join_next().is_some() {}
        for (id, (view, mirror)) in wanted.iter().filter(|_| runs) {
            running.entry(*id).or_insert_with(|| {
                tasks.spawn(run(engine.clone(), *view, Arc::clone(mirror), room.clone()))
            });
        }
        let _ = timeout(if wanted.is_empty() { MAX_PAUSE } else { TICK }, catalogs.changed()).await;
    }
}

async fn run(engine: Engine, view: ViewId, mirror: Arc<Mirror>, room: Room) {
    let (link, schemas) = match Link::new(&engine, view, &mirror)
        .and_then(|link| Schemas::of(&link).map(|schemas| (link, schemas)))
    {
        Ok(both) => both,
        Err(error) => {
            tracing::error!(mirror = mirror.name, %error, "a mirror cannot start");
            let _ = engine
                .leave_mirror_report(mirror.id, encode(&Findings::of(Err(error))).into())
                .await;
            return sleep(MAX_PAUSE).await;
        }
    };
    let shared = Arc::new(Shared {
        link,
        room,
        schemas,
        report: Report::default(),
        is_outdated: Default::default(),
    });
    tokio::join!(
        follow_topics(&shared),
        follow_groups(&shared),
        follow_schemas(&shared),
        keep_reporting(&shared)
    );
}

/// Gives each of the source's brokers a copier, and each copier the partitions that its broker leads.
async fn follow_topics(shared: &Arc<Shared>) {
    let (link, mut source) = (&shared.link, shared.link.source());
    let (mut tasks, mut copiers) =
        (JoinSet::new(), BTreeMap::<Address, watch::Sender<Vec<Assigned>>>::new());
    // Settings are read less often than leaders, which copiers may ask for several times a second.
    let mut settings = (Instant::now(), Findings::default());
    loop {
        let began = Instant::now();
        let reading = async {
            let cluster = source.cluster().await?;
            if began >= settings.0
                || settings.1.problems.is_empty() && topics::has_news(link, &cluster)?
            {
                let findings = topics::follow(link, &mut source, &cluster).await?;
                settings = (Instant::now() + pause_after(began, &findings), findings);
            }
            assign(link, &cluster)
        };
        let findings = reading.await.map(|(mut assigned, leaderless)| {
            while tasks.try_join_next().is_some() {}
            copiers.retain(|leader, copier| assigned.contains_key(leader) && !copier.is_closed());
            while let Some((leader, own)) = assigned.pop_first() {
                let copier = copiers.entry(leader.clone()).or_insert_with(|| {
                    let (sender, receiver) = watch::channel(Vec::new());
                    tasks.spawn(Copier::new(shared.clone(), leader, receiver).run());
                    sender
                });
                copier.send_if_modified(|before| std::mem::replace(before, own) != *before);
            }
            Findings {
                problems: [settings.1.problems.clone(), leaderless].concat(),
                ..settings.1.clone()
            }
        });
        let findings = Findings::of(findings);
        let pause = pause_after(began, &findings).min(5 * PAUSE);
        shared.report.set(&link.mirror.name, Part::Topics, findings);
        sleep(TICK).await;
        let _ = timeout(pause - TICK, shared.is_outdated.notified()).await;
    }
}

type Assignment = BTreeMap<Address, Vec<Assigned>>;

/// Also returns the topics with a partition that has no leader.
fn assign(link: &Link, cluster: &Cluster) -> Result<(Assignment, Vec<Problem>)> {
    let (mut assigned, mut leaderless) = (Assignment::new(), Vec::new());
    for topic in link.topics()? {
        let known = topic.mirrored().and_then(|own| own.source.id);
        let found = cluster
            .topics
            .get(&topic.name.table)
            .filter(|found| found.id.zip(known).is_none_or(|(found, known)| found == known));
        let leaders =
            found.into_iter().flat_map(|found| &found.leaders).take(topic.partition_count());
        for (leader, partition) in leaders.zip((0..).map(PartitionId)) {
            match leader.clone() {
                Some((leader, epoch)) => assigned.entry(leader).or_default().push(Assigned {
                    topic: topic.clone(),
                    partition,
                    epoch,
                }),
                None => leaderless.push(Problem::of_topic(
                    &topic.name.table,
                    "a partition has no leader at the source",
                )),
            }
        }
    }
    Ok((assigned, leaderless))
}

async fn follow_groups(Shared { link, report, .. }: &Shared) {
    async fn read_groups(link: &Link, source: &mut Source) -> Result<Findings> {
        let cluster = source.cluster().await?;
        groups::follow(link, source, &cluster).await
    }
    let mut source = link.source();
    loop {
        let began = Instant::now();
        report.set(
            &link.mirror.name,
            Part::Acls,
            Findings::of(acls::follow(link, &mut source).await),
        );
        let findings = Findings::of(read_groups(link, &mut source).await);
        let pause = pause_after(began, &findings);
        report.set(&link.mirror.name, Part::Groups, findings);
        sleep(pause).await;
    }
}

async fn follow_schemas(Shared { link, report, schemas, .. }: &Shared) {
    while let Some(schemas) = schemas {
        let (began, outcome) = (Instant::now(), schemas.follow(link).await);
        let (has_read, findings) = (outcome.is_ok(), Findings::of(outcome));
        // A version that cannot be copied stays so, and is no reason to read them all more often.
        let pause = if has_read { usual_pause(began) } else { pause_after(began, &findings) };
        report.set(&link.mirror.name, Part::Registry, findings);
        sleep(pause).await;
    }
}

async fn keep_reporting(Shared { link, report, .. }: &Shared) {
    loop {
        // One that is lost is followed by the next.
        let _ =
            link.engine.leave_mirror_report(link.mirror.id, encode(&report.whole()).into()).await;
        sleep(TICK).await;
    }
}
