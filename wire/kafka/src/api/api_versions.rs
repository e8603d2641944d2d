//! ApiVersions.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use super::{APIS, Call};

pub(super) const VERSIONS: RangeInclusive<i16> = 0..=4;
pub(super) const SHAPE: &str = "s@3.. s@3..";

pub(super) async fn handle(_: &Call<'_>, _: ApiVersionsRequest) -> ApiVersionsResponse {
    supported()
}

pub(super) fn unsupported() -> ApiVersionsResponse {
    supported().with_error_code(Code::UnsupportedVersion.code())
}

fn supported() -> ApiVersionsResponse {
    let apis = APIS.iter().map(|api| {
        ApiVersion::default()
            .with_api_key(api.key as i16)
            .with_min_version(*api.versions.start())
            .with_max_version(*api.versions.end())
    });
    ApiVersionsResponse::default().with_api_keys(apis.collect())
}
