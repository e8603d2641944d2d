//! The server's certificate, which can be replaced while it runs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

#[derive(Debug)]
pub(super) struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

#[allow(
    deprecated,
    reason = "it lacks post-quantum key exchange, but the other provider is a long C build"
)]
pub(crate) fn cryptography() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn read(chain: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let certificates =
        CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.with_context(|| format!("--tls-cert {}", chain.display()))?;
    ensure!(!certificates.is_empty(), "--tls-cert {} holds no PEM certificate", chain.display());
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("--tls-key {} is not an unencrypted PEM key", key.display()))?;
    let pair = CertifiedKey::from_der(certificates, key, &cryptography());
    Ok(Arc::new(pair.context("--tls-key is not the key of the first certificate in --tls-cert")?))
}

impl Certificate {
    pub(super) fn load(chain: &Path, key: &Path) -> Result<Arc<Certificate>> {
        Ok(Arc::new(Certificate {
            current: read(chain, key)?.into(),
            chain: chain.into(),
            key: key.into(),
        }))
    }

    /// After a failure, the old one stays in use.
    pub(super) fn reload(&self) -> Result<()> {
        let renewed = read(&self.chain, &self.key)?;
        *self.current.write().expect("no holder panics") = renewed;
        Ok(())
    }

    /// `protocols` are offered through ALPN.
    pub(super) fn acceptor(self: &Arc<Self>, protocols: &[&str]) -> TlsAcceptor {
        let builder = ServerConfig::builder_with_provider(cryptography().into())
            .with_safe_default_protocol_versions();
        let mut config = builder
            .expect("the provider has every default version")
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
        Arc::new(config).into()
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().expect("no holder panics").clone())
    }
}
