//! The three flags that name the TLS files of a client.

use std::sync::Arc;

use rustls::ClientConfig;

use super::Mistakes;
use crate::target::Endpoint;
use crate::tls;

/// The files are loaded when the first URL needs them.
pub struct Secure<'a> {
    /// `--amqp` for `--amqp-ca`, `--amqp-cert` and `--amqp-key`.
    stem: &'static str,
    files: tls::Files<'a>,
    loaded: Option<Option<Arc<ClientConfig>>>,
}

impl<'a> Secure<'a> {
    pub fn new(stem: &'static str, files: [&'a Option<String>; 3]) -> Self {
        let [ca, cert, key] = files.map(Option::as_deref);
        Self {
            stem,
            files: tls::Files { ca, cert, key },
            loaded: None,
        }
    }

    /// The flags that were given, if there are any.
    pub fn given(&self) -> Option<String> {
        let tls::Files { ca, cert, key } = self.files;
        let flags = [(ca, "ca"), (cert, "cert"), (key, "key")].into_iter();
        let given = flags.filter_map(|(file, end)| file.map(|_| format!("{}-{end}", self.stem)));
        Some(Vec::from_iter(given).join(", ")).filter(|flags| !flags.is_empty())
    }

    /// The same, unless a URL has needed them.
    pub fn unused(&self) -> Option<String> {
        self.given().filter(|_| self.loaded.is_none())
    }

    pub fn config(&mut self, mistakes: &mut Mistakes) -> Option<Arc<ClientConfig>> {
        let flags = self.given().unwrap_or_else(|| format!("{}-ca", self.stem));
        let load = || mistakes.check(&flags, tls::client_config(self.files));
        self.loaded.get_or_insert_with(load).clone()
    }

    pub fn apply(&mut self, endpoint: &mut Endpoint, mistakes: &mut Mistakes) {
        if endpoint.is_https() {
            endpoint.tls = self.config(mistakes);
        }
    }
}
