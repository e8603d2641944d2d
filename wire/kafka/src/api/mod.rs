//! Finds a request's handler. Each API's file states its versions and its shape.

mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod api_versions;
mod broker_settings;
mod call;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod sasl_authenticate;
mod sasl_handshake;
mod sync_group;
mod txn_offset_commit;

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable};

pub use acls::described_acl;
use call::Call;
pub(crate) use fetch::Session;
pub(crate) use produce::{Produced, handle as produce};

use crate::broker::Broker;
use crate::codec::{Fatal, Reader, Response, Writer, set_size};
use crate::login::Login;
use crate::pace::Pace;
use crate::shape::{self, Field};

/// Of any request but a produce. Decoding takes several times as much.
const MAX_DECODED_BYTES: usize = 16 << 20;
const MAX_INLINE_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub(crate) struct Api {
    pub(crate) key: ApiKey,
    name: String,
    pub(crate) versions: RangeInclusive<i16>,
    pub(crate) shape: Vec<Field>,
}

impl Api {
    fn new(key: ApiKey, versions: RangeInclusive<i16>, mut notation: &str) -> Api {
        Api { key, name: format!("{key:?}"), versions, shape: shape::parse(&mut notation) }
    }
}

macro_rules! apis {
    ($($key:ident => $module:ident,)*) => {

        pub(crate) static APIS: LazyLock<Vec<Api>> = LazyLock::new(|| vec![
            Api::new(ApiKey::Produce, produce::VERSIONS, produce::SHAPE),
            Api::new(ApiKey::Fetch, fetch::VERSIONS, fetch::SHAPE),
            Api::new(ApiKey::SaslHandshake, sasl_handshake::VERSIONS, sasl_handshake::SHAPE),
            Api::new(ApiKey::SaslAuthenticate, sasl_authenticate::VERSIONS, sasl_authenticate::SHAPE),
            $(Api::new(ApiKey::$key, $module::VERSIONS, $module::SHAPE),)*
        ]);

        async fn handle(call: &Call<'_>, header: &Header<'_>, body: Reader<'_>) -> Result<Response, Fatal> {
            match header.api.key {
                $(ApiKey::$key => {
                    let request = call.decode(header, body).await?;
                    call.encode(header, Box::pin($module::handle(call, request)).await).await
                })*
                _ => unreachable!("the APIs that need their connection have paths of their own"),
            }
        }

        #[cfg(test)]
        fn check(header: &Header<'_>, body: Reader<'_>) -> Result<(), Fatal> {
            use kafka_protocol::messages;
            fn request_of<'a, Request, Future>(_: fn(&'a Call<'a>, Request) -> Future, _: Request) {}
            match header.api.key {
                $(ApiKey::$key => header.decode(body).map(|request| request_of($module::handle, request)),)*
                ApiKey::Fetch => header.decode::<messages::FetchRequest>(body).map(drop),
                ApiKey::SaslHandshake => header.decode::<messages::SaslHandshakeRequest>(body).map(drop),
                ApiKey::SaslAuthenticate => header.decode::<messages::SaslAuthenticateRequest>(body).map(drop),
                _ => produce::parse(header, body).map(drop),
            }
        }
    };
}

apis! {
    ListOffsets => list_offsets,
    Metadata => metadata,
    OffsetCommit => offset_commit,
    OffsetFetch => offset_fetch,
    FindCoordinator => find_coordinator,
    JoinGroup => join_group,
    Heartbeat => heartbeat,
    LeaveGroup => leave_group,
    SyncGroup => sync_group,
    DescribeGroups => describe_groups,
    ListGroups => list_groups,
    ApiVersions => api_versions,
    CreateTopics => create_topics,
    DeleteTopics => delete_topics,
    DeleteRecords => delete_records,
    InitProducerId => init_producer_id,
    OffsetForLeaderEpoch => offset_for_leader_epoch,
    AddPartitionsToTxn => add_partitions_to_txn,
    AddOffsetsToTxn => add_offsets_to_txn,
    EndTxn => end_txn,
    TxnOffsetCommit => txn_offset_commit,
    DescribeAcls => describe_acls,
    CreateAcls => create_acls,
    DeleteAcls => delete_acls,
    DescribeConfigs => describe_configs,
    AlterConfigs => alter_configs,
    DescribeLogDirs => describe_log_dirs,
    CreatePartitions => create_partitions,
    DeleteGroups => delete_groups,
    ElectLeaders => elect_leaders,
    IncrementalAlterConfigs => incremental_alter_configs,
    AlterPartitionReassignments => alter_partition_reassignments,
    ListPartitionReassignments => list_partition_reassignments,
    OffsetDelete => offset_delete,
    DescribeClientQuotas => describe_client_quotas,
    AlterClientQuotas => alter_client_quotas,
    DescribeUserScramCredentials => describe_user_scram_credentials,
    AlterUserScramCredentials => alter_user_scram_credentials,
    DescribeCluster => describe_cluster,
    DescribeProducers => describe_producers,
    DescribeTransactions => describe_transactions,
    ListTransactions => list_transactions,
    ConsumerGroupHeartbeat => consumer_group_heartbeat,
    ConsumerGroupDescribe => consumer_group_describe,
    ListConfigResources => list_config_resources,
    DescribeTopicPartitions => describe_topic_partitions,
}

pub(crate) struct Header<'a> {
    api: &'static Api,
    version: i16,
    correlation_id: i32,
    client_id: &'a [u8],
}

impl<'a> Header<'a> {
    /// Returns the header and the rest of the request.
    pub(crate) fn read(request: &'a [u8]) -> Result<(Header<'a>, Reader<'a>), Fatal> {
        let mut reader = Reader::new(request, false);
        let (key, version, correlation_id) = (reader.i16()?, reader.i16()?, reader.i32()?);
        let api = APIS
            .iter()
            .find(|api| api.key as i16 == key)
            .ok_or(Fatal::Unsupported { key, version })?;
        let mut header = Header { api, version, correlation_id, client_id: &[] };
        if api.versions.contains(&version) {
            header.client_id = reader.string()?.unwrap_or_default();
            reader.flexible = api.key.request_header_version(version) >= 2;
            reader.end_struct()?;
        } else if api.key != ApiKey::ApiVersions {
            return Err(Fatal::Unsupported { key, version });
        }
        Ok((header, reader))
    }

    pub(crate) fn name(&self) -> &'static str {
        &self.api.name
    }

    /// Without the client's ID, for another thread.
    fn detached(&self) -> Header<'static> {
        Header { client_id: &[], ..*self }
    }

    fn decode<T: Decodable>(&self, body: Reader<'_>) -> Result<T, Fatal> {
        if body.rest.len() > MAX_DECODED_BYTES {
            return Err(Fatal::Size {
                size_bytes: body.rest.len() as i64,
                limit_bytes: MAX_DECODED_BYTES,
            });
        }
        let mut sound = Bytes::from(shape::sanitise(&self.api.shape, self.version, body)?);
        T::decode(&mut sound, self.version).map_err(|error| Fatal::Malformed(error.to_string()))
    }

    fn begin_response(&self) -> Writer {
        Writer::response(
            self.correlation_id,
            self.api.key.response_header_version(self.version) >= 1,
        )
    }

    fn encode(&self, response: &impl Encodable) -> Result<Response, Fatal> {
        let mut frame = self.begin_response().bytes;
        response
            .encode(&mut frame, self.version)
            .map_err(|error| Fatal::Unencodable(error.to_string()))?;
        set_size(&mut frame, 0);
        Ok(vec![frame.into()])
    }
}

impl Call<'_> {
    /// A large request is decoded away from the shard's thread.
    async fn decode<T: Decodable + Send + 'static>(
        &self,
        header: &Header<'_>,
        body: Reader<'_>,
    ) -> Result<T, Fatal> {
        if !(MAX_INLINE_BYTES..=MAX_DECODED_BYTES).contains(&body.rest.len()) {
            return header.decode(body);
        }
        let elements = shape::elements(&header.api.shape, header.version, body.clone())?;
        // A fetch also keeps a session entry and a reader for each partition.
        let weight = if header.api.key == ApiKey::Fetch { 2 } else { 1 };
        self.pace.admit(weight * elements, 2 * body.rest.len()).await?;
        let (own, bytes, flexible) = (header.detached(), body.rest.to_vec(), body.flexible);
        self.engine.compute(move || own.decode(Reader::new(&bytes, flexible))).await
    }

    /// So is a wide answer encoded, and dropped.
    async fn encode(
        &self,
        header: &Header<'_>,
        response: impl Encodable + Send + 'static,
    ) -> Result<Response, Fatal> {
        let header = header.detached();
        match self.pace.is_wide() {
            true => self.engine.compute(move || header.encode(&response)).await,
            false => header.encode(&response),
        }
    }
}

pub(crate) fn is_produce(request: &[u8]) -> bool {
    request.starts_with(&(ApiKey::Produce as i16).to_be_bytes())
}

pub(crate) fn is_of_login(request: &[u8]) -> bool {
    let keys = [ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate];
    keys.into_iter().any(|key| request.starts_with(&(key as i16).to_be_bytes()))
}

/// Answers any request but a produce.
pub(crate) async fn dispatch(
    broker: &Broker,
    login: &mut Login,
    session: &mut Option<Session>,
    pace: &Pace<'_>,
    header: &Header<'_>,
    body: Reader<'_>,
) -> Result<Response, Fatal> {
    let call = Call {
        broker,
        version: header.version,
        client_id: header.client_id,
        principal: &login.principal,
        pace,
    };
    match header.api.key {
        ApiKey::SaslHandshake => {
            header.encode(&sasl_handshake::handle(login, header.version, header.decode(body)?))
        }
        ApiKey::SaslAuthenticate => header.encode(
            &sasl_authenticate::handle(broker, login, header.version, header.decode(body)?).await,
        ),
        ApiKey::Fetch => Ok(fetch::handle(
            &call,
            session,
            call.decode(header, body).await?,
            header.begin_response(),
        )
        .await),
        // Every client can read version 0, and asks again with a version from the list.
        _ if !header.api.versions.contains(&header.version) => {
            Header { version: 0, ..*header }.encode(&api_versions::unsupported())
        }
        _ => handle(&call, header, body).await,
    }
}

/// Whether a request, without its size, is one that a broker would act on.
#[cfg(test)]
pub(crate) fn decodes(request: &[u8]) -> bool {
    Header::read(request).is_ok_and(|(header, body)| {
        header.api.versions.contains(&header.version) && check(&header, body).is_ok()
    })
}
