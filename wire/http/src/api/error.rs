//! Where errors become HTTP statuses, but for those of `iceberg/tables.rs`. Each is sent as `{"error": "..."}`, unless
//! its request was for the schema registry, Iceberg or Flight.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use stoa_engine::access::Denied;
use stoa_engine::catalog::CatalogError;
use stoa_engine::error::StorageError;
use stoa_engine::groups::GroupError;
use stoa_engine::host::MaintenanceError;
use stoa_engine::registry::RegistryError;
use stoa_engine::shard::{AppendError, PartitionError, Unavailable};
use stoa_mirror::MirrorError;
use stoa_sql::SqlError;
use utoipa::ToSchema;

#[derive(Clone, Debug)]
pub(crate) struct ApiError {
    status: StatusCode,
    /// For the schema registry, whose codes are a status and two more digits.
    detail: Option<u32>,
    message: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Failure {
    error: String,
}

pub(super) type Answer<T> = Result<Json<T>, ApiError>;
pub(super) type Created<T> = Result<(StatusCode, Json<T>), ApiError>;

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> ApiError {
        ApiError { status, detail: None, message: message.to_string() }
    }

    /// `code` is one of Confluent's, of five digits.
    pub(super) fn coded(code: u32, message: impl ToString) -> ApiError {
        let status = StatusCode::from_u16((code / 100) as u16).expect("it begins with a status");
        ApiError { detail: Some(code), ..ApiError::new(status, message) }
    }

    pub(super) fn registry_code(&self) -> u32 {
        self.detail.unwrap_or(match self.status {
            StatusCode::FORBIDDEN => 40301,
            StatusCode::INTERNAL_SERVER_ERROR => 50001,
            status => status.as_u16().into(),
        })
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn invalid(message: impl ToString) -> ApiError {
        ApiError::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn into_response_to(self, uri: &axum::http::Uri) -> Response {
        if uri.path().starts_with(crate::FLIGHT_PATH) {
            self.into_grpc()
        } else {
            self.into_response()
        }
    }

    /// For a Flight client, whose protocol has statuses of its own.
    fn into_grpc(self) -> Response {
        let code = match self.status {
            StatusCode::UNAUTHORIZED => "16",
            StatusCode::FORBIDDEN => "7",
            StatusCode::NOT_FOUND => "5",
            StatusCode::SERVICE_UNAVAILABLE => "14",
            _ => "3",
        };
        let message = utf8_percent_encode(&self.message, NON_ALPHANUMERIC).to_string();
        let headers = [
            ("content-type", "application/grpc"),
            ("grpc-status", code),
            ("grpc-message", &message),
        ];
        (headers, ()).into_response()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response =
            (self.status, Json(Failure { error: self.message.clone() })).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            // Not Basic: a browser would keep the password, and send it for any page that asks.
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response.extensions_mut().insert(self);
        response
    }
}

impl From<Denied> for ApiError {
    fn from(error: Denied) -> ApiError {
        ApiError::new(StatusCode::FORBIDDEN, error)
    }
}

impl From<CatalogError> for ApiError {
    fn from(error: CatalogError) -> ApiError {
        use CatalogError::{
            Exists, NoExpansion, Storage, UnknownAccessKey, UnknownMirror, UnknownSchema,
            UnknownTable, UnknownTopic, UnknownUser, UnknownView,
        };
        let status = match error {
            UnknownView(_) | UnknownTopic(_) | UnknownTable(_) | UnknownSchema(_)
            | UnknownUser(_) | UnknownAccessKey(_) | UnknownMirror(_) | NoExpansion(_) => {
                StatusCode::NOT_FOUND
            }
            CatalogError::Registry(error) => return error.into(),
            CatalogError::Denied(_) => StatusCode::FORBIDDEN,
            Exists(_) => StatusCode::CONFLICT,
            Storage(_) | CatalogError::InDoubt(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        ApiError::new(status, error)
    }
}

impl From<RegistryError> for ApiError {
    fn from(error: RegistryError) -> ApiError {
        let code = match error {
            RegistryError::Incompatible { .. } => {
                return ApiError::new(StatusCode::CONFLICT, error);
            }
            RegistryError::UnknownSubject(_) => 40401,
            RegistryError::UnknownVersion(_) => 40402,
            RegistryError::UnknownSchema => 40403,
            RegistryError::SubjectDeleted(_) => 40404,
            RegistryError::SubjectNotDeleted(_) => 40405,
            RegistryError::VersionDeleted(_) => 40406,
            RegistryError::VersionNotDeleted(_) => 40407,
            RegistryError::InvalidSchema(_) => 42201,
            RegistryError::Referenced { .. } => 42206,
            RegistryError::InvalidSubject => 42208,
            _ => 42205,
        };
        ApiError::coded(code, error)
    }
}

impl From<GroupError> for ApiError {
    fn from(error: GroupError) -> ApiError {
        let status = match error {
            GroupError::NotFound(_) => StatusCode::NOT_FOUND,
            GroupError::NotEmpty => StatusCode::CONFLICT,
            GroupError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        ApiError::new(status, error)
    }
}

impl From<AppendError> for ApiError {
    fn from(error: AppendError) -> ApiError {
        let status = match error {
            AppendError::Unavailable(_) => {
                let message =
                    format!("the events or rows may or may not have been stored: {error}");
                return ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message);
            }
            AppendError::BeingRebuilt | AppendError::Keyed | AppendError::Mirrored => {
                StatusCode::CONFLICT
            }
            AppendError::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            AppendError::TooLarge { .. } | AppendError::EventTooLarge { .. } => {
                StatusCode::PAYLOAD_TOO_LARGE
            }
            _ => StatusCode::BAD_REQUEST,
        };
        ApiError::new(status, error)
    }
}

impl From<PartitionError> for ApiError {
    fn from(error: PartitionError) -> ApiError {
        ApiError::invalid(error)
    }
}

impl From<Unavailable> for ApiError {
    fn from(error: Unavailable) -> ApiError {
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<StorageError> for ApiError {
    fn from(error: StorageError) -> ApiError {
        tracing::error!(%error, "a request failed");
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl From<MaintenanceError> for ApiError {
    fn from(error: MaintenanceError) -> ApiError {
        match error {
            MaintenanceError::Storage(error) => error.into(),
            _ => ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error),
        }
    }
}

impl From<MirrorError> for ApiError {
    fn from(error: MirrorError) -> ApiError {
        match error {
            MirrorError::Invalid(_) => ApiError::invalid(error),
            MirrorError::Source(_) => ApiError::new(StatusCode::BAD_GATEWAY, error),
            MirrorError::Refused(_) => ApiError::new(StatusCode::CONFLICT, error),
            MirrorError::Catalog(error) => error.into(),
            MirrorError::Unavailable(error) => error.into(),
            MirrorError::Storage(error) => error.into(),
        }
    }
}

impl From<SqlError> for ApiError {
    fn from(error: SqlError) -> ApiError {
        let status = match error {
            SqlError::Catalog(error) => return error.into(),
            SqlError::Append(error) => return error.into(),
            SqlError::Denied(error) => return error.into(),
            SqlError::Invalid(_) => StatusCode::BAD_REQUEST,
            SqlError::OutOfMemory(_)
            | SqlError::OutOfSpace(_)
            | SqlError::TimedOut(_)
            | SqlError::Cancelled => StatusCode::UNPROCESSABLE_ENTITY,
            SqlError::Busy | SqlError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            SqlError::Internal(_) | SqlError::Storage(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        ApiError::new(status, error)
    }
}
