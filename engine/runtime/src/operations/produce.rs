//! Appends a client's batches or rows, without keeping the shard's thread for long.

use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashMap;
use stoa_format::{BatchError, Codec, Producer, TableId, ViewName, claims_of, stored_bytes};
use stoa_io::{MIB, Permit};
use stoa_shard::{Acting, AppendError, Appended, Offered, Prepared, Shard, Ticket, UnfitRecord};
use stoa_storage::{TableRows, Unavailable};

use crate::engine::Engine;
use crate::shard_thread::local::LocalShard;

/// What a request gets at first for decompressing and expanding. Each further try gets twice as much.
const FIRST_ROOM_BYTES: usize = 16 * MIB;
/// How often a request is prepared again because one of its tables has changed meanwhile.
const ATTEMPTS: usize = 64;
/// For one partition in one request. Clients send one, and each new one moves the partition's others.
const MAX_PRODUCERS: usize = 16;

/// A request with more batches takes several commits, since one would hold the shard for too long.
const BATCHES_IN_A_COMMIT: usize = 32_768;

/// What became of each batch. None of it may be told to the client before the ticket is durable.
pub(crate) type Produced = (Vec<Result<Appended, AppendError>>, Ticket);

fn has_too_many_producers(offered: &[Offered]) -> bool {
    let mut claims = offered
        .iter()
        .filter_map(|offer| Some((offer.at, claims_of(&offer.batch)?.1?.producer.id)));
    let Some((_, first)) = claims.next() else { return false };
    let mut others = HashMap::<_, Vec<_>>::default();
    claims.filter(|(_, id)| *id != first).any(|(at, id)| {
        let ids = others.entry(at).or_default();
        ids.extend((!ids.contains(&id)).then_some(id));
        ids.len() > MAX_PRODUCERS
    })
}

impl Engine {
    /// Appends the batches of one request to `shard`. They may be part of a transaction only of the
    /// producer that has `transactional_id`.
    pub(crate) async fn produce(
        &self,
        shard: &LocalShard,
        transactional_id: Option<&ViewName>,
        offered: Vec<Offered>,
    ) -> Produced {
        if has_too_many_producers(&offered) {
            let cause = "its request has batches of more than 16 producers for one partition";
            return shard.refuse(&offered, BatchError::Invalid(cause));
        }
        let mut owner = None;
        if let Some(id) = transactional_id
            && let Some(claimed) =
                offered.iter().find_map(|offer| Some(claims_of(&offer.batch)?.1?.producer.id))
        {
            match self.has_producer(id, claimed).await {
                Ok(has_it) => owner = has_it.then_some(claimed),
                Err(error) => return shard.refuse(&offered, error),
            }
        }
        match offered.len() {
            ..=BATCHES_IN_A_COMMIT => shard.produce(offered, Acting::For(owner)).await,
            _ => Box::pin(shard.produce_in_parts(offered, Acting::For(owner))).await,
        }
    }
}

impl Engine {
    /// The first `most` records that lack a key or have a timestamp out of bounds, of a batch that has been
    /// refused for one.
    pub async fn bad_records(
        &self,
        shard: &LocalShard,
        refused: Offered,
        most: usize,
    ) -> Vec<UnfitRecord> {
        let (topic, request) = shard.with(|shard| {
            (shard.catalog().table(refused.at.table).cloned(), shard.begin_request())
        });
        let is_compressed =
            claims_of(&refused.batch).is_some_and(|(codec, _)| codec != Codec::None);
        let permit_bytes = if is_compressed { self.memory().decompressed } else { 0 };
        let search = move |_permit| {
            topic.map(|topic| request.bad_records(&refused.batch, &topic.settings, most))
        };
        self.0.workers.run(permit_bytes, search).await.unwrap_or_default()
    }
}

impl LocalShard {
    /// Returns the ticket of the last part, or that of the first whose commit failed.
    async fn produce_in_parts(&self, offered: Vec<Offered>, acting: Acting) -> Produced {
        let (mut outcomes, mut rest) = (Vec::with_capacity(offered.len()), offered.into_iter());
        loop {
            let part = rest.by_ref().take(BATCHES_IN_A_COMMIT).collect();
            let (appended, ticket) = self.produce(part, acting).await;
            let was_served = self.with(|shard| shard.is_served())
                && !matches!(appended.first(), Some(Err(AppendError::Unavailable(_))));
            outcomes.extend(appended);
            if !was_served || rest.as_slice().is_empty() || self.durable(ticket).await.is_err() {
                outcomes.extend(rest.map(|_| Err(Unavailable(self.signals().id).into())));
                return (outcomes, ticket);
            }
        }
    }

    pub(crate) async fn produce(&self, offered: Vec<Offered>, acting: Acting) -> Produced {
        self.until(|shard| (!shard.is_congested() && !shard.pauses_producers()).then_some(()))
            .await;
        let light =
            self.with(|shard| Some((shard.append_if_light(&offered, acting)?, shard.ticket())));
        match light {
            Some(produced) => produced,
            None => Box::pin(self.produce_heavy(offered.into(), acting)).await,
        }
    }

    async fn produce_heavy(&self, offered: Arc<[Offered]>, acting: Acting) -> Produced {
        let (most_bytes, mut room_bytes) = (self.workers().memory.limit_bytes(), FIRST_ROOM_BYTES);
        for _ in 0..ATTEMPTS {
            let (mut prepared, permit) = loop {
                let permit_bytes = most_bytes.min(Prepared::least_bytes(&offered) + room_bytes);
                let (catalog, request) =
                    self.with(|shard| (shard.catalog().clone(), shard.begin_request()));
                let offered = offered.clone();
                let prepare = move |mut permit: Permit| {
                    let is_all = permit_bytes == most_bytes;
                    let prepared = Prepared::new(&offered, catalog, request, permit_bytes, is_all)?;
                    permit.shrink_to(prepared.size_bytes());
                    Some((prepared, permit))
                };
                match self.workers().run(permit_bytes, prepare).await {
                    Some(done) => break done,
                    None => room_bytes *= 2,
                }
            };
            if !prepared.new_fields.is_empty() {
                let fields = std::mem::take(&mut prepared.new_fields);
                drop((prepared, permit));
                match self.evolve(fields).await {
                    Ok(()) => continue,
                    Err(error) => {
                        tracing::error!(%error, "a table could not be given its new columns");
                        break;
                    }
                }
            }
            let append = |shard: &mut Shard| shard.append_prepared(prepared, acting);
            if let (Some(outcomes), ticket) = self.write_holding(permit, append).await {
                return (outcomes, ticket);
            }
        }
        self.refuse(&offered, Unavailable(self.signals().id))
    }

    fn refuse(&self, offered: &[Offered], error: impl Into<AppendError>) -> Produced {
        (vec![Err(error.into()); offered.len()], self.with(|shard| shard.ticket()))
    }

    /// Runs `write` once the shard has room, and keeps `permit` until what it wrote has left memory.
    async fn write_holding<T>(
        &self,
        permit: Permit,
        write: impl FnOnce(&mut Shard) -> T,
    ) -> (T, Ticket) {
        self.uncongested().await;
        let (shard, (result, ticket)) =
            (self.clone(), self.with(|shard| (write(shard), shard.ticket())));
        tokio::task::spawn_local(async move { (shard.durable(ticket).await, drop(permit)) });
        (result, ticket)
    }

    /// Appends all of the rows to an ordinary table in one commit, or none.
    pub(crate) async fn insert(
        &self,
        transaction: Option<Producer>,
        table: TableId,
        batches: Vec<RecordBatch>,
    ) -> Result<Result<(), AppendError>, Unavailable> {
        self.until(|shard| (!shard.pauses_producers()).then_some(())).await;
        let row_bytes = self.with(|shard| shard.context().store.memory.event_bytes);
        // The blocks, and a large row on its way into one.
        let permit_bytes = 3 * batches.iter().map(stored_bytes).sum::<usize>();
        let lay_out = move |permit| {
            let mut blocks = Vec::new();
            batches.iter().try_for_each(|batch| TableRows::split(batch, row_bytes, &mut blocks))?;
            Ok::<_, AppendError>((blocks, permit))
        };
        let (blocks, permit) = match self.workers().run(permit_bytes, lay_out).await {
            Ok(laid_out) => laid_out,
            Err(error) => return Ok(Err(error)),
        };
        let insert = |shard: &mut Shard| {
            shard
                .is_served()
                .then(|| shard.insert_in(transaction, table, blocks))
                .ok_or(Unavailable(shard.id()))
        };
        let (outcome, ticket) = self.write_holding(permit, insert).await;
        self.durable(ticket).await.and(outcome)
    }
}
