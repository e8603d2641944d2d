//! The one place where the engine's errors become Kafka's codes.

use std::sync::Arc;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::protocol::StrBytes;
use stoa_engine::access::{Denied, Resource};
use stoa_engine::batch::BatchError;
use stoa_engine::catalog::CatalogError;
use stoa_engine::error::StorageError;
use stoa_engine::groups::GroupError;
use stoa_engine::shard::{AppendError, PartitionError, Unavailable, UnfitRecord};
use stoa_engine::transactions::TransactionError;

use crate::codec::text;

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) code: Code,
    pub(crate) message: String,
    /// For a batch, the records that are to blame.
    pub(crate) records: Option<Arc<[UnfitRecord]>>,
}

impl Refusal {
    /// For what may or may not have been done. Clients take a storage error to mean that it has not.
    pub(crate) const IN_DOUBT: Code = Code::RequestTimedOut;

    /// For a request that any broker may be sent. Clients wait and send it again, which they do not
    /// all do after `NOT_COORDINATOR`.
    pub(crate) fn not_yet(error: Unavailable) -> Refusal {
        Refusal::new(Code::CoordinatorLoadInProgress, error)
    }

    pub(crate) fn new(code: Code, message: impl ToString) -> Refusal {
        let mut message = message.to_string();
        // It may quote a client, and must fit a Kafka string.
        message.truncate(message.floor_char_boundary(2000));
        Refusal { code, message, records: None }
    }

    pub(crate) fn invalid(message: &str) -> Refusal {
        Refusal::new(Code::InvalidRequest, message)
    }

    pub(crate) fn unknown_partition() -> Refusal {
        PartitionError::Unknown.into()
    }

    pub(crate) fn topic_denied() -> Refusal {
        Refusal::new(
            Code::TopicAuthorizationFailed,
            "the user is not allowed to do this with the topic",
        )
    }

    pub(crate) fn unknown_topic_id() -> Refusal {
        Refusal::new(Code::UnknownTopicId, "there is no topic with this ID")
    }

    /// Versions from before `PRODUCER_FENCED` get the code that it replaced.
    pub(crate) fn of_transaction(error: TransactionError, knows_fenced: bool) -> Refusal {
        let code = match &error {
            TransactionError::Group(error) => return error.clone().into(),
            TransactionError::NotCoordinator | TransactionError::Unavailable(_) => {
                Code::NotCoordinator
            }
            TransactionError::InvalidId => Code::InvalidRequest,
            TransactionError::InvalidTimeout => Code::InvalidTransactionTimeout,
            TransactionError::NotFound => Code::TransactionalIdNotFound,
            TransactionError::WrongProducer => Code::InvalidProducerIdMapping,
            TransactionError::Fenced | TransactionError::TimedOut if knows_fenced => {
                Code::ProducerFenced
            }
            TransactionError::Fenced | TransactionError::TimedOut => Code::InvalidProducerEpoch,
            TransactionError::Concurrent => Code::ConcurrentTransactions,
            TransactionError::InvalidState(_) => Code::InvalidTxnState,
        };
        Refusal::new(code, error)
    }
}

/// A result, as the fields of an answer.
pub(crate) trait Coded {
    fn code(&self) -> i16;
    fn message(&self) -> Option<StrBytes>;
}

impl<T> Coded for Result<T, Refusal> {
    fn code(&self) -> i16 {
        self.as_ref().err().map_or(0, |refusal| refusal.code.code())
    }

    fn message(&self) -> Option<StrBytes> {
        self.as_ref().err().map(|refusal| text(&*refusal.message))
    }
}

impl From<PartitionError> for Refusal {
    fn from(error: PartitionError) -> Refusal {
        let code = match error {
            PartitionError::Unknown => Code::UnknownTopicOrPartition,
            PartitionError::NotLeader => Code::NotLeaderOrFollower,
            PartitionError::OldEpoch => Code::FencedLeaderEpoch,
            PartitionError::FutureEpoch => Code::UnknownLeaderEpoch,
            PartitionError::OutOfRange(_) => Code::OffsetOutOfRange,
            PartitionError::CompactOnly | PartitionError::Mirrored => Code::PolicyViolation,
        };
        Refusal::new(code, error)
    }
}

impl From<AppendError> for Refusal {
    fn from(error: AppendError) -> Refusal {
        let code = match &error {
            AppendError::Partition(error) => return (*error).into(),
            AppendError::Unfit(records) => {
                return Refusal {
                    records: Some(records.clone()),
                    ..Refusal::new(Code::InvalidRecord, error)
                };
            }
            AppendError::Batch(BatchError::Corrupt(_) | BatchError::Undecodable(_)) => {
                Code::CorruptMessage
            }
            AppendError::Batch(_)
            | AppendError::MissingKey { .. }
            | AppendError::TooManyHeaders { .. }
            | AppendError::BeingRebuilt
            | AppendError::Keyed
            | AppendError::StaleCopy
            | AppendError::Reported(_) => Code::InvalidRecord,
            AppendError::Unavailable(_) | AppendError::DiskFull => Code::KafkaStorageError,
            AppendError::TooLarge { .. } | AppendError::EventTooLarge { .. } => {
                Code::MessageTooLarge
            }
            AppendError::Mirrored => Code::PolicyViolation,
            AppendError::WrongProducer => Code::InvalidProducerIdMapping,
            AppendError::TimestampOutOfRange { .. } | AppendError::ClaimsLogAppendTime => {
                Code::InvalidTimestamp
            }
            AppendError::OutOfSequence { .. } => Code::OutOfOrderSequenceNumber,
            AppendError::OldProducerEpoch => Code::InvalidProducerEpoch,
            AppendError::NotInTransaction | AppendError::OutsideTransaction => {
                Code::InvalidTxnState
            }
        };
        Refusal::new(code, error)
    }
}

impl From<Denied> for Refusal {
    fn from(error: Denied) -> Refusal {
        let code = match error {
            Denied::Operation { resource: Resource::Topic, .. } => Code::TopicAuthorizationFailed,
            Denied::Operation { resource: Resource::Group, .. } => Code::GroupAuthorizationFailed,
            Denied::Operation { resource: Resource::TransactionalId, .. } => {
                Code::TransactionalIdAuthorizationFailed
            }
            _ => Code::ClusterAuthorizationFailed,
        };
        Refusal::new(code, error)
    }
}

impl From<Unavailable> for Refusal {
    fn from(error: Unavailable) -> Refusal {
        Refusal::new(Code::KafkaStorageError, error)
    }
}

/// The answers to reads have no room for a message, so the log names the file.
impl From<StorageError> for Refusal {
    fn from(error: StorageError) -> Refusal {
        tracing::error!(%error, "a client's request failed");
        Refusal::new(Code::KafkaStorageError, error)
    }
}

impl From<CatalogError> for Refusal {
    fn from(error: CatalogError) -> Refusal {
        let code = match &error {
            CatalogError::Storage(error) => return error.clone().into(),
            CatalogError::Denied(error) => return error.clone().into(),
            CatalogError::UnknownTopic(_) | CatalogError::UnknownTable(_) => {
                Code::UnknownTopicOrPartition
            }
            CatalogError::InDoubt(_) => Refusal::IN_DOUBT,
            CatalogError::Exists(_) => Code::TopicAlreadyExists,
            CatalogError::InvalidName { .. } => Code::InvalidTopicException,
            CatalogError::InvalidPartitions(_)
            | CatalogError::NoPartitionCount
            | CatalogError::CannotGrow(_) => Code::InvalidPartitions,
            CatalogError::InvalidSetting(_) => Code::InvalidConfig,
            CatalogError::Limit { .. } | CatalogError::Refused(_) | CatalogError::Registry(_) => {
                Code::PolicyViolation
            }
            CatalogError::UnknownView(_)
            | CatalogError::UnknownUser(_)
            | CatalogError::UnknownMirror(_)
            | CatalogError::UnknownAccessKey(_)
            | CatalogError::UnknownSchema(_)
            | CatalogError::NoExpansion(_) => Code::InvalidRequest,
        };
        Refusal::new(code, error)
    }
}

impl From<GroupError> for Refusal {
    fn from(error: GroupError) -> Refusal {
        let code = match error {
            // The shard may have moved. On this code, every client looks for it and tries again.
            GroupError::NotCoordinator | GroupError::Unavailable(_) => Code::NotCoordinator,
            GroupError::InvalidName => Code::InvalidGroupId,
            GroupError::NotFound(_) => Code::GroupIdNotFound,
            GroupError::NotEmpty => Code::NonEmptyGroup,
            GroupError::Subscribed => Code::GroupSubscribedToTopic,
            GroupError::TooManyGroups(_) => {
                // Most of the group APIs have no room for a message.
                tracing::warn!(%error, "refused a new group");
                Code::PolicyViolation
            }
            GroupError::Full => Code::GroupMaxSizeReached,
            GroupError::UnknownMember => Code::UnknownMemberId,
            GroupError::MemberIdRequired(_) => Code::MemberIdRequired,
            GroupError::FencedInstance => Code::FencedInstanceId,
            GroupError::UnreleasedInstance => Code::UnreleasedInstanceId,
            GroupError::IllegalGeneration => Code::IllegalGeneration,
            GroupError::Rebalancing => Code::RebalanceInProgress,
            GroupError::InconsistentProtocol | GroupError::OtherProtocol => {
                Code::InconsistentGroupProtocol
            }
            GroupError::InvalidSessionTimeout => Code::InvalidSessionTimeout,
            GroupError::FencedEpoch => Code::FencedMemberEpoch,
            GroupError::StaleEpoch => Code::StaleMemberEpoch,
            GroupError::UnknownAssignor(_) => Code::UnsupportedAssignor,
            GroupError::InvalidPattern(_) => Code::InvalidRegularExpression,
            GroupError::InvalidRequest(_) => Code::InvalidRequest,
        };
        Refusal::new(code, error)
    }
}

/// For an operation on behalf of a principal, which is either denied or has its own outcome.
pub(crate) fn flatten<T, E: Into<Refusal>>(
    outcome: Result<Result<T, E>, Denied>,
) -> Result<T, Refusal> {
    outcome?.map_err(E::into)
}

/// The same for a step of a transaction. See [`Refusal::of_transaction`].
pub(crate) fn flatten_transaction<T>(
    outcome: Result<Result<T, TransactionError>, Denied>,
    knows_fenced: bool,
) -> Result<T, Refusal> {
    outcome?.map_err(|error| Refusal::of_transaction(error, knows_fenced))
}
