//! The S3 gateway. Each view is a read-only bucket, and `SCHEMA/TABLE/` holds a table's live sealed files.
//! What Iceberg's snapshots name is in the same bucket, and is never listed.

mod keys;
mod listing;
mod object;

use async_trait::async_trait;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, any};
use s3s::access::{S3Access, S3AccessContext};
use s3s::auth::{S3Auth, SecretKey};
use s3s::dto::{self, ETagCondition};
use s3s::service::S3ServiceBuilder;
use s3s::validation::NameValidation;
use s3s::{S3, S3Error, S3Request, S3Response, S3Result, s3_error};
use stoa_engine::access::Principal;
use stoa_engine::catalog::{DEFAULT_VIEW, View};
use stoa_engine::export::TableKey;
use stoa_iceberg::Key;

use crate::Server;
use crate::connections::Peer;
use keys::Bucket;
pub(crate) use keys::maintain_command;
use listing::Query;
use object::Object;

type Reply<T> = S3Result<S3Response<T>>;

#[derive(Clone)]
struct Gateway(Server);

pub(crate) fn handler(server: &Server) -> MethodRouter {
    let gateway = Gateway(server.clone());
    let mut builder = S3ServiceBuilder::new(gateway.clone());
    builder.set_auth(gateway.clone());
    builder.set_access(gateway.clone());
    builder.set_validation(gateway.clone());
    let service = builder.build();
    any(async move |mut request: Request| {
        gateway.forget_unknown_key(&mut request);
        // No read has a body, so a stranger cannot make the server take one in.
        match service.call(request.map(|_| s3s::Body::empty())).await {
            Ok(response) => response.map(axum::body::Body::new),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    })
}

fn internal(error: impl ToString) -> S3Error {
    let error = error.to_string();
    tracing::error!(error, "an S3 request failed");
    s3_error!(InternalError, "{error}")
}

impl Gateway {
    /// Most clients insist on signing. Where no login is needed, made-up keys count as none.
    fn forget_unknown_key(&self, request: &mut Request) {
        let text =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let key = text.and_then(|text| text.split_once("Credential=")?.1.split('/').next());
        let is_known = key.is_some_and(|key| {
            TableKey::is_like(key) || self.0.engine.catalog().owner_of(key).is_some()
        });
        if !self.0.access.login_required && !is_known {
            request.headers_mut().remove(header::AUTHORIZATION);
        }
    }

    /// `None` if the sender's key belongs to another view.
    fn principal<T>(&self, request: &S3Request<T>, view: &View) -> Option<Principal> {
        let address = request.extensions.get::<Peer>()?.address.ip();
        let anonymous = Principal::anonymous(view.id, address, self.0.access.login_required);
        let Some(credentials) = &request.credentials else { return Some(anonymous) };
        if let Some(key) = self.0.engine.table_key(&credentials.access_key) {
            return (key.view == view.id).then(|| anonymous.as_user(&key.user));
        }
        let user = view.users().find(|user| user.secret_of(&credentials.access_key).is_some())?;
        Some(anonymous.as_user(user))
    }

    fn bucket<T>(&self, request: &S3Request<T>, name: &str) -> S3Result<Bucket> {
        let view = self.0.engine.catalog().view_named(name).ok().cloned();
        let found = view.and_then(|view| Some((self.principal(request, &view)?, view)));
        let (principal, view) = found
            .ok_or_else(|| s3_error!(NoSuchBucket, "a bucket is a view, such as {DEFAULT_VIEW}"))?;
        Ok(Bucket { engine: self.0.engine.clone(), view, principal })
    }

    async fn object<T>(&self, request: &S3Request<T>, bucket: &str, key: &str) -> S3Result<Object> {
        let bucket = self.bucket(request, bucket)?;
        match self.0.iceberg.as_ref().zip(Key::parse(key)) {
            Some(((iceberg, _), parsed)) => Object::of_snapshot(
                iceberg.object(&bucket.principal, &bucket.view, parsed).await,
                key,
            ),
            None => bucket.file(key).await.map(Object::sealed),
        }
    }
}

impl NameValidation for Gateway {
    fn validate_bucket_name(&self, name: &str) -> bool {
        !name.is_empty()
    }
}

#[async_trait]
impl S3Auth for Gateway {
    async fn get_secret_key(&self, access_key: &str) -> S3Result<SecretKey> {
        if TableKey::is_like(access_key) {
            let ended =
                || s3_error!(InvalidAccessKeyId, "this key has ended; load the table again");
            return self
                .0
                .engine
                .table_key(access_key)
                .map(|key| key.secret.into())
                .ok_or_else(ended);
        }
        let catalog = self.0.engine.catalog();
        let secret = catalog.owner_of(access_key).and_then(|(_, user)| user.secret_of(access_key));
        secret.map(SecretKey::from).ok_or_else(|| {
            self.0.traffic().failed_logins += 1;
            s3_error!(InvalidAccessKeyId, "make a key with `stoa user key create`")
        })
    }
}

#[async_trait]
impl S3Access for Gateway {
    async fn check(&self, context: &mut S3AccessContext<'_>) -> S3Result<()> {
        if self.0.access.login_required && context.credentials().is_none() {
            return Err(s3_error!(
                AccessDenied,
                "sign the request with a key from `stoa user key create`"
            ));
        }
        if let Some(signed) = context.credentials().filter(|own| TableKey::is_like(&own.access_key))
        {
            let allowed = self.0.engine.table_key(&signed.access_key).map(|key| key.table);
            let asked =
                context.s3_path().get_object_key().and_then(Key::parse).map(|key| key.table());
            if asked.is_none() || asked != allowed {
                return Err(s3_error!(
                    AccessDenied,
                    "this key reads only the Iceberg files of one table"
                ));
            }
        }
        context.extensions_mut().get::<Peer>().inspect(|peer| peer.welcome());
        match context.method().is_safe() {
            true => Ok(()),
            false => Err(s3_error!(AccessDenied, "these buckets are read-only")),
        }
    }
}

#[async_trait]
impl S3 for Gateway {
    async fn list_buckets(
        &self,
        request: S3Request<dto::ListBucketsInput>,
    ) -> Reply<dto::ListBucketsOutput> {
        let catalog = self.0.engine.catalog();
        let own = catalog.views().filter(|view| self.principal(&request, view).is_some());
        let buckets = own.map(|view| dto::Bucket {
            name: Some(view.name.clone()),
            creation_date: Some(std::time::UNIX_EPOCH.into()),
            ..Default::default()
        });
        Ok(S3Response::new(dto::ListBucketsOutput {
            buckets: Some(buckets.collect()),
            ..Default::default()
        }))
    }

    async fn head_bucket(
        &self,
        request: S3Request<dto::HeadBucketInput>,
    ) -> Reply<dto::HeadBucketOutput> {
        self.bucket(&request, &request.input.bucket).map(|_| S3Response::new(Default::default()))
    }

    async fn get_bucket_location(
        &self,
        request: S3Request<dto::GetBucketLocationInput>,
    ) -> Reply<dto::GetBucketLocationOutput> {
        self.bucket(&request, &request.input.bucket).map(|_| S3Response::new(Default::default()))
    }

    async fn list_objects(
        &self,
        request: S3Request<dto::ListObjectsInput>,
    ) -> Reply<dto::ListObjectsOutput> {
        let (bucket, input) = (self.bucket(&request, &request.input.bucket)?, request.input);
        let query = Query::new(
            input.prefix,
            input.delimiter,
            input.marker,
            input.max_keys,
            input.encoding_type.is_some(),
        );
        let page = bucket.list(&query).await?;
        Ok(S3Response::new(dto::ListObjectsOutput {
            name: Some(input.bucket),
            prefix: Some(query.encode(&query.prefix)),
            marker: Some(query.encode(&query.after)),
            delimiter: query.delimiter.as_deref().map(|text| query.encode(text)),
            encoding_type: input.encoding_type,
            max_keys: Some(query.max_keys as i32),
            is_truncated: Some(page.next.is_some()),
            next_marker: page.next.map(|key| query.encode(&key)),
            contents: Some(page.objects),
            common_prefixes: Some(page.prefixes),
            ..Default::default()
        }))
    }

    async fn list_objects_v2(
        &self,
        request: S3Request<dto::ListObjectsV2Input>,
    ) -> Reply<dto::ListObjectsV2Output> {
        let (bucket, input) = (self.bucket(&request, &request.input.bucket)?, request.input);
        let after = input.continuation_token.clone().or(input.start_after);
        let query = Query::new(
            input.prefix,
            input.delimiter,
            after,
            input.max_keys,
            input.encoding_type.is_some(),
        );
        let page = bucket.list(&query).await?;
        Ok(S3Response::new(dto::ListObjectsV2Output {
            name: Some(input.bucket),
            prefix: Some(query.encode(&query.prefix)),
            delimiter: query.delimiter.as_deref().map(|text| query.encode(text)),
            encoding_type: input.encoding_type,
            max_keys: Some(query.max_keys as i32),
            key_count: Some((page.objects.len() + page.prefixes.len()) as i32),
            continuation_token: input.continuation_token,
            is_truncated: Some(page.next.is_some()),
            next_continuation_token: page.next,
            contents: Some(page.objects),
            common_prefixes: Some(page.prefixes),
            ..Default::default()
        }))
    }

    async fn head_object(
        &self,
        request: S3Request<dto::HeadObjectInput>,
    ) -> Reply<dto::HeadObjectOutput> {
        let file = self.object(&request, &request.input.bucket, &request.input.key).await?;
        Ok(S3Response::new(dto::HeadObjectOutput {
            accept_ranges: Some("bytes".into()),
            content_length: Some(file.length as i64),
            content_type: Some(file.content_type.into()),
            e_tag: Some(file.tag),
            last_modified: Some(file.modified.clone()),
            ..Default::default()
        }))
    }

    async fn get_object(
        &self,
        request: S3Request<dto::GetObjectInput>,
    ) -> Reply<dto::GetObjectOutput> {
        let file = self.object(&request, &request.input.bucket, &request.input.key).await?;
        let (input, tag, length) = (request.input, file.tag.clone(), file.length);
        let matches = |condition: &ETagCondition| {
            condition.as_etag().is_none_or(|asked| asked.weak_cmp(&tag))
        };
        if !input.if_match.as_ref().is_none_or(matches) {
            return Err(s3_error!(PreconditionFailed));
        }
        if input.if_none_match.as_ref().is_some_and(matches) {
            return Err(s3_error!(NotModified));
        }
        let range = input.range.as_ref().map_or(Ok(0..length), |range| range.check(length))?;
        Ok(S3Response::new(dto::GetObjectOutput {
            accept_ranges: Some("bytes".into()),
            content_length: Some((range.end - range.start) as i64),
            content_range: input
                .range
                .map(|_| format!("bytes {}-{}/{length}", range.start, range.end - 1)),
            content_type: Some(file.content_type.into()),
            e_tag: Some(tag),
            last_modified: Some(file.modified.clone()),
            body: Some(file.download(self.0.engine.clone(), range).await?),
            ..Default::default()
        }))
    }
}
