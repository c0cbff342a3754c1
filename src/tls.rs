//! The client side of TLS, for the broker, the service, Redis, databases and a collector of spans.

use std::io;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

const NO_AUTHORITY: &str = "this system trusts no authority; name a CA file";

/// A connection, encrypted or not.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

/// `socket`, encrypted if there is a `config`. The server's certificate must name `host`.
pub async fn secure(
    socket: impl Socket + 'static,
    host: &str,
    config: Option<&Arc<ClientConfig>>,
) -> io::Result<Box<dyn Socket>> {
    let Some(config) = config else {
        return Ok(Box::new(socket));
    };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let connector = TlsConnector::from(config.clone());
    Ok(Box::new(
        connector
            .connect(name, socket)
            .await
            .map_err(doubt_scheme)?,
    ))
}

/// A plain server answers a handshake in its own protocol, or hangs up.
fn doubt_scheme(error: io::Error) -> io::Error {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    let garbled = matches!(cause, Some(rustls::Error::InvalidMessage(_)));
    if !garbled && error.kind() != io::ErrorKind::UnexpectedEof {
        return error;
    }
    let advice = "the port may not speak TLS, so check the URL's scheme";
    io::Error::new(error.kind(), format!("{error}; {advice}"))
}

/// Paths of PEM files.
#[derive(Debug, Clone, Copy, Default)]
pub struct Files<'a> {
    /// Trusted in place of the system's authorities.
    pub ca: Option<&'a str>,
    /// The client's certificate, then its intermediates.
    pub cert: Option<&'a str>,
    /// The key of `cert`, unless that file holds it too.
    pub key: Option<&'a str>,
}

/// An error names the file at fault, and quotes none of it.
pub fn client_config(files: Files) -> Result<Arc<ClientConfig>, String> {
    let builder = ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(authorities(files.ca)?);
    let config = match identity(files.cert, files.key)? {
        None => builder.with_no_client_auth(),
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
    };
    Ok(Arc::new(config))
}

/// The text of a CA file that has been checked, for a library that sets up TLS by itself.
pub fn authorities_pem(path: &str) -> Result<String, String> {
    authorities(Some(path)).and_then(|_| read(path))
}

/// Like [`authorities_pem`], of the authorities that the system trusts.
pub fn system_authorities_pem() -> Result<String, String> {
    let found = rustls_native_certs::load_native_certs().certs.into_iter();
    let valid = found.filter(|it| RootCertStore::empty().add(it.clone()).is_ok());
    let pem = String::from_iter(valid.map(|it| {
        let text = BASE64_STANDARD.encode(it);
        format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")
    }));
    match pem.is_empty() {
        true => Err(NO_AUTHORITY.to_owned()),
        false => Ok(pem),
    }
}

/// The client's certificate with its key, from the files that [`Files`] describes.
pub fn identity(cert: Option<&str>, key: Option<&str>) -> Result<Option<CertifiedKey>, String> {
    match (cert, key) {
        (None, None) => Ok(None),
        (None, Some(key)) => Err(format!("the key {key:?} needs its certificate too")),
        (Some(cert), key) => {
            let key = key.unwrap_or(cert);
            CertifiedKey::from_der(certificates(cert)?, private_key(key)?, &provider())
                .map(Some)
                .map_err(|error| format!("cannot use {cert:?} with the key in {key:?}: {error}"))
        }
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is what sqlx uses"
)]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn authorities(ca: Option<&str>) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    match (roots.is_empty(), ca) {
        (false, _) => Ok(roots),
        (true, Some(path)) => Err(format!("{path:?} holds no valid certificate")),
        (true, None) => Err(NO_AUTHORITY.to_owned()),
    }
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, pem::Error> =
        CertificateDer::pem_slice_iter(read(path)?.as_bytes()).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| format!("{path:?} holds no certificate in PEM form"))
}

fn private_key(path: &str) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(read(path)?.as_bytes())
        .map_err(|_| format!("{path:?} holds no unencrypted private key in PEM form"))
}

fn read(path: &str) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_plain_server_is_named_as_such() {
        let (ours, mut theirs) = tokio::io::duplex(4096);
        let answer = b"HTTP/1.1 400 Bad Request\r\n\r\n";
        tokio::io::AsyncWriteExt::write_all(&mut theirs, answer)
            .await
            .unwrap();
        let ca = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &ca,
            rcgen::generate_simple_self_signed([]).unwrap().cert.pem(),
        )
        .unwrap();
        let config = client_config(Files {
            ca: ca.path().to_str(),
            ..Files::default()
        })
        .unwrap();
        let error = secure(ours, "localhost", Some(&config))
            .await
            .err()
            .unwrap();
        assert!(error.to_string().contains("may not speak TLS"), "{error}");
    }

    #[test]
    fn files_are_checked_and_the_faulty_one_is_named() {
        let dir = tempfile::tempdir().unwrap();
        let save = |name: &str, text: String| {
            let path = dir.path().join(name);
            std::fs::write(&path, text).unwrap();
            path.to_str().unwrap().to_owned()
        };
        let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed([]).unwrap());
        let from_windows = format!("\u{feff}{}", ours.cert.pem().replace('\n', "\r\n"));
        let ca = save("ca", from_windows);
        let key = save("key", ours.signing_key.serialize_pem());
        let both = save("both", ours.cert.pem() + &ours.signing_key.serialize_pem());
        let wrong = save("wrong", other.signing_key.serialize_pem());
        let check = |ca, cert, key| {
            let ca = Some(ca);
            client_config(Files { ca, cert, key })
                .map(|config| config.client_auth_cert_resolver.has_certs())
        };

        assert_eq!(check(&ca, None, None), Ok(false));
        assert_eq!(check(&ca, Some(&ca), Some(&key)), Ok(true));
        assert_eq!(check(&ca, Some(&both), None), Ok(true));
        for (result, named) in [
            (check(&key, None, None), &key),
            (check(&ca, Some(&ca), None), &ca),
            (check(&ca, None, Some(&key)), &key),
            (check(&ca, Some(&ca), Some(&wrong)), &wrong),
        ] {
            assert!(result.unwrap_err().contains(named));
        }
    }
}
