//! Every request that a mirror can send. None changes anything at the source.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{
    ApiVersionsRequest, DescribeAclsRequest, DescribeConfigsRequest, FetchRequest,
    ListGroupsRequest, ListOffsetsRequest, MetadataRequest, OffsetFetchRequest,
    OffsetForLeaderEpochRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
};

pub(crate) trait Request: kafka_protocol::protocol::Request {
    /// The newest that the broker has too is used.
    const SENT: RangeInclusive<i16>;
    /// That of the answer, in the notation of `stoa-kafka`.
    const SHAPE: &str;
}

macro_rules! requests {
    ($($name:ident, $versions:expr, $shape:literal;)*) => {
        $(impl Request for $name {
            const SENT: RangeInclusive<i16> = $versions;
            const SHAPE: &str = $shape;
        })*
    };
}

requests! {
    ApiVersionsRequest, 0..=0, "2 [6]";
    SaslHandshakeRequest, 1..=1, "2 {s}";
    SaslAuthenticateRequest, 0..=0, "2 s b";
    MetadataRequest, 4..=12, "4 [4 s 4 s] s 4 [2 s 16@10.. 1 [10 4@7.. {4} {4} {4}@5..] 4@8..] 4@8..10";
    FetchRequest, 7..=13, "10 [s@..12 16@13.. [30 [16] 4@11.. b]]";
    ListOffsetsRequest, 2..=2, "4 [s [22]]";
    OffsetForLeaderEpochRequest, 3..=3, "4 [s [18]]";
    DescribeConfigsRequest, 1..=1, "4 [2 s 1 s [s s 3 [s s 1]]]";
    ListGroupsRequest, 1..=1, "6 [s s]";
    OffsetFetchRequest, 3..=3, "4 [s [12 s 2]] 2";
    DescribeAclsRequest, 1..=1, "6 s [1 s 1 [s s 2]]";
}
