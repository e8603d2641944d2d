//! A source cluster: its connections, its metadata, and where its partitions begin and end.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{
    BrokerId, ListOffsetsRequest, MetadataRequest, MetadataResponse, TopicName,
};
use kafka_protocol::protocol::StrBytes;
use stoa_engine::ids::{Epoch, Offset, PartitionId, TableId};

use crate::client::connection::{Connection, unfit};
pub(crate) use crate::client::connection::{Held, Room};
use crate::client::requests::Request;
use crate::client::settings::Settings;
use crate::error::{MirrorError, Result};

/// From this version on, a fetch names a topic by its ID.
pub(crate) const FETCHES_BY_ID: i16 = 13;
const MAX_BOOTSTRAP_ADDRESSES: usize = 100;
/// Far beyond any real offset. Sums of those below it cannot overflow.
pub(crate) const MAX_OFFSET: Offset = Offset(1 << 62);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address {
    host: String,
    port: u16,
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.host.contains(':') {
            true => write!(formatter, "[{}]:{}", self.host, self.port),
            false => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}

impl Address {
    /// Reads `--from`. It may hold a password by mistake, so the error does not quote it.
    pub(crate) fn parse_all(text: &str) -> Result<Vec<Address>> {
        let parse = |one: &str| {
            let (host, port) = one.trim().rsplit_once(':')?;
            let host = host.trim_start_matches('[').trim_end_matches(']');
            let is_plain = (1..=253).contains(&host.len())
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte));
            Some(Address { host: host.to_owned(), port: port.parse().ok().filter(|_| is_plain)? })
        };
        let all = text
            .split(',')
            .map(parse)
            .collect::<Option<Vec<_>>>()
            .filter(|all| all.len() <= MAX_BOOTSTRAP_ADDRESSES);
        all.ok_or_else(|| {
            MirrorError::Invalid("give --from as HOST:PORT, with commas between up to 100".into())
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Cluster {
    pub(crate) id: Option<String>,
    pub(crate) brokers: BTreeMap<BrokerId, Address>,
    /// Without Kafka's own.
    pub(crate) topics: BTreeMap<String, Topic>,
}

#[derive(Clone, Debug)]
pub(crate) struct Topic {
    pub(crate) id: Option<TableId>,
    /// For each partition that has one, its leader with its epoch.
    pub(crate) leaders: Vec<Option<(Address, Epoch)>>,
}

/// Which offset of a partition to ask for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bound {
    Start,
    /// Where its oldest open transaction begins, or else its end.
    Stable,
    End,
}

pub(crate) type Offsets = BTreeMap<(String, PartitionId), Offset>;

pub(crate) struct Source {
    settings: Arc<Settings>,
    /// Those that were given, and then the brokers that were last seen.
    bootstrap: (Vec<Address>, Vec<Address>),
    /// Every broker must be of this cluster.
    cluster_id: Option<String>,
    connections: HashMap<Address, Connection>,
    /// How many have been opened.
    pub(crate) opened: u64,
}

pub(crate) fn topic_name(name: &str) -> TopicName {
    TopicName(StrBytes::from_string(name.to_owned()))
}

/// An error code of an answer, as a failure to do `what`.
pub(crate) fn check(code: i16, what: impl FnOnce() -> String) -> Result<()> {
    ResponseError::try_from_code(code).map_or(Ok(()), |error| {
        Err(MirrorError::Source(format!("the source refuses to {}: {error}", what())))
    })
}

impl Source {
    pub(crate) fn new(
        settings: Arc<Settings>,
        bootstrap: Vec<Address>,
        cluster_id: Option<String>,
    ) -> Source {
        Source {
            settings,
            bootstrap: (bootstrap, Vec::new()),
            cluster_id,
            connections: HashMap::new(),
            opened: 0,
        }
    }

    async fn connect(&mut self, address: &Address) -> io::Result<Connection> {
        let mut connection =
            Connection::open((&address.host, address.port), &self.settings).await?;
        if let Some(sasl) = &self.settings.sasl {
            connection.log_in(sasl).await?;
        }
        let (found, _) = connection.call(&metadata_request(Some(Vec::new())), None).await?;
        if self
            .cluster_id
            .as_deref()
            .zip(found.cluster_id.as_deref())
            .is_some_and(|(known, found)| known != found)
        {
            return Err(unfit(
                "it is of another cluster than the one that was copied so far, and two histories are never mixed",
            ));
        }
        self.opened += 1;
        Ok(connection)
    }

    fn failure(&self, address: &Address, error: &io::Error) -> MirrorError {
        let cause = match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset if self.opened == 0 && self.settings.sasl.is_none() => match self.settings.tls {
                Some(_) => "it closed the connection. It may need SASL, or have no user for the client's certificate".to_owned(),
                None => "it closed the connection. If it needs TLS or a login, give -X security.protocol and the rest".to_owned(),
            },
            ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
            _ => error.to_string(),
        };
        MirrorError::Source(format!("cannot read from the source's broker at {address}: {cause}"))
    }

    /// The version of a request that a broker would be sent.
    pub(crate) async fn version_of<R: Request>(
        &mut self,
        address: &Address,
    ) -> Result<Option<i16>> {
        if !self.connections.contains_key(address) {
            let connection =
                self.connect(address).await.map_err(|error| self.failure(address, &error))?;
            self.connections.insert(address.clone(), connection);
        }
        Ok(self.connections[address].version_of::<R>())
    }

    /// For as long as the connection to that broker lasts.
    pub(crate) fn limit_version<R: Request>(&mut self, address: &Address, newest: i16) {
        self.connections
            .get_mut(address)
            .into_iter()
            .for_each(|own| own.limit_version::<R>(newest));
    }

    pub(crate) async fn call<R: Request>(
        &mut self,
        address: &Address,
        request: &R,
    ) -> Result<R::Response> {
        Ok(self.call_within(address, request, None).await?.0)
    }

    /// A broker closes a connection that is idle, or whose login has run out, so a closed one gets a second try.
    pub(crate) async fn call_within<R: Request>(
        &mut self,
        address: &Address,
        request: &R,
        room: Option<&Room>,
    ) -> Result<(R::Response, Held)> {
        let mut is_old = self.connections.contains_key(address);
        loop {
            self.version_of::<R>(address).await?;
            let mut connection = self.connections.remove(address).expect("it has been opened");
            match connection.call(request, room).await {
                Ok(answer) => {
                    self.connections.insert(address.clone(), connection);
                    return Ok(answer);
                }
                Err(error)
                    if error.kind() != ErrorKind::TimedOut && std::mem::take(&mut is_old) => {}
                Err(error) => return Err(self.failure(address, &error)),
            }
        }
    }

    /// Asks the first broker that answers.
    pub(crate) async fn call_any<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        let (mut tried, mut first_error) = (Vec::new(), None);
        let all = self.connections.keys().chain(&self.bootstrap.0).chain(&self.bootstrap.1);
        for address in Vec::from_iter(all.cloned()) {
            if !tried.contains(&address) {
                match self.call(&address, request).await {
                    Ok(answer) => return Ok(answer),
                    Err(error) => drop(first_error.get_or_insert(error)),
                }
                tried.push(address);
            }
        }
        Err(first_error.expect("there is an address"))
    }

    pub(crate) async fn cluster(&mut self) -> Result<Cluster> {
        let cluster = Cluster::from(self.call_any(&metadata_request(None)).await?);
        self.bootstrap.1 = cluster.brokers.values().cloned().collect();
        Ok(cluster)
    }

    /// Of partitions that the broker leads. One that it refuses is an error.
    pub(crate) async fn offsets_at(
        &mut self,
        leader: &Address,
        partitions: &[(&str, PartitionId)],
        bound: Bound,
    ) -> Result<Offsets> {
        let timestamp = if bound == Bound::Start { -2 } else { -1 };
        let topics = partitions.chunk_by(|one, next| one.0 == next.0).map(|own| {
            let each = own.iter().map(|(_, partition)| {
                ListOffsetsPartition::default()
                    .with_partition_index(partition.0)
                    .with_timestamp(timestamp)
            });
            ListOffsetsTopic::default()
                .with_name(topic_name(own[0].0))
                .with_partitions(each.collect())
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id(BrokerId(-1))
            .with_isolation_level((bound == Bound::Stable).into());
        let mut found = Offsets::new();
        for topic in self.call(leader, &request.with_topics(topics.collect())).await?.topics {
            for own in topic.partitions {
                check(own.error_code, || {
                    format!("list the offsets of topic {:?}", topic.name.as_str())
                })?;
                let offset = Some(Offset(own.offset))
                    .filter(|offset| (Offset(0)..=MAX_OFFSET).contains(offset));
                found.extend(offset.map(|offset| {
                    ((topic.name.to_string(), PartitionId(own.partition_index)), offset)
                }));
            }
        }
        match partitions
            .iter()
            .find(|(name, partition)| !found.contains_key(&((*name).to_owned(), *partition)))
        {
            Some((name, partition)) => Err(MirrorError::Source(format!(
                "the source lists no offset for partition {partition} of topic {name:?}"
            ))),
            None => Ok(found),
        }
    }

    /// Of every partition of those of the topics that the cluster has.
    pub(crate) async fn offsets(
        &mut self,
        cluster: &Cluster,
        topics: &[&str],
        bound: Bound,
    ) -> Result<Offsets> {
        let (mut leaders, mut all) = (BTreeMap::<_, Vec<_>>::new(), Offsets::new());
        for (name, topic) in
            topics.iter().filter_map(|name| Some((*name, cluster.topics.get(*name)?)))
        {
            for (leader, partition) in topic.leaders.iter().zip((0..).map(PartitionId)) {
                let leaderless = || {
                    MirrorError::Source(format!(
                        "partition {partition} of the source's topic {name:?} has no leader"
                    ))
                };
                leaders
                    .entry(&leader.as_ref().ok_or_else(leaderless)?.0)
                    .or_default()
                    .push((name, partition));
            }
        }
        for (leader, partitions) in leaders {
            all.append(&mut self.offsets_at(leader, &partitions, bound).await?);
        }
        Ok(all)
    }
}

fn metadata_request(
    topics: Option<Vec<kafka_protocol::messages::metadata_request::MetadataRequestTopic>>,
) -> MetadataRequest {
    MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false)
}

impl From<MetadataResponse> for Cluster {
    fn from(answer: MetadataResponse) -> Cluster {
        let brokers = answer.brokers.iter().filter_map(|broker| {
            Some((
                broker.node_id,
                Address { host: broker.host.to_string(), port: broker.port.try_into().ok()? },
            ))
        });
        let brokers = BTreeMap::from_iter(brokers);
        let topics = answer
            .topics
            .into_iter()
            .filter(|topic| !topic.is_internal && !topic.partitions.is_empty());
        let topics = topics.filter_map(|topic| {
            let mut leaders = vec![None; topic.partitions.len()];
            for own in &topic.partitions {
                let leader = brokers
                    .get(&own.leader_id)
                    .map(|address| (address.clone(), Epoch(own.leader_epoch)));
                *leaders.get_mut(usize::try_from(own.partition_index).ok()?)? = leader;
            }
            let id = (!topic.topic_id.is_nil()).then(|| TableId(topic.topic_id.into_bytes()));
            Some((topic.name?.to_string(), Topic { id, leaders }))
        });
        Cluster {
            id: answer.cluster_id.map(|id| id.to_string()),
            topics: topics.collect(),
            brokers,
        }
    }
}
