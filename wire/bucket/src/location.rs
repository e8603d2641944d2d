//! Finds a store from a URL and the `AWS_*` variables.

use std::io;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};

use crate::credentials::LastingCredentials;
use crate::transport::Connector;

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

/// Returns the bucket's name and the prefix.
pub(crate) fn parse(url: &str) -> io::Result<(&str, Path)> {
    let malformed = |why: &str| invalid(format!("{url:?} is not s3://BUCKET/PREFIX: {why}"));
    let rest =
        url.strip_prefix("s3://").ok_or_else(|| malformed("it does not begin with s3://"))?;
    let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    if name.is_empty()
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    {
        return Err(malformed(
            "a bucket's name has letters, digits, '.', '_' and '-'. A store's address goes in AWS_ENDPOINT_URL",
        ));
    }
    Ok((name, Path::parse(prefix).map_err(|error| malformed(&error.to_string()))?))
}

pub(crate) fn connect(name: &str) -> io::Result<AmazonS3> {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(25),
        max_backoff: Duration::from_millis(400),
        base: 2.0,
    };
    let retry = RetryConfig { backoff, max_retries: 4, retry_timeout: Duration::from_secs(3) };
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(name)
        .with_retry(retry)
        // Each call has a limit of its own, which grows with its size.
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "1h");
    let keys = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    if let Some(endpoint) = keys.iter().find_map(|key| builder.get_config_value(key)) {
        let parsed = reqwest::Url::parse(&endpoint)
            .ok()
            .filter(|url| url.has_host() && ["http", "https"].contains(&url.scheme()));
        let advice = || {
            invalid(format!("AWS_ENDPOINT_URL is {endpoint:?}, and must be like https://HOST:PORT"))
        };
        // Whoever names such an endpoint means it, as AWS's own tools assume.
        builder = builder.with_allow_http(parsed.ok_or_else(advice)?.scheme() == "http");
    }
    // The default is `object_store`'s.
    let region = builder.get_config_value(&AmazonS3ConfigKey::Region).unwrap_or("us-east-1".into());
    let build =
        |builder: AmazonS3Builder| builder.build().map_err(|error| invalid(error.to_string()));
    let credentials = LastingCredentials::around(build(builder.clone())?.credentials().clone());
    build(builder.with_credentials(credentials).with_http_connector(Connector { region }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_a_bucket_and_a_prefix() {
        for (url, prefix) in
            [("s3://b", ""), ("s3://b/", ""), ("s3://b/one/two", "one/two"), ("s3://b/one/", "one")]
        {
            let (name, found) = parse(url).unwrap();
            assert_eq!((name, found.as_ref()), ("b", prefix));
        }
        for url in [
            "",
            "b/p",
            "s3://",
            "s3:///p",
            "https://b/p",
            "s3://host:9000/b",
            "s3://b/a//c",
            "s3://b/../c",
        ] {
            assert!(parse(url).unwrap_err().to_string().contains("s3://BUCKET/PREFIX"), "{url}");
        }
    }
}
