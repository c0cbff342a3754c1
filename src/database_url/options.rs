//! Which options a database's URL may have, and what those for TLS ask for.

use url::Url;

/// From the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Off,
    Preferred,
    Required,
    VerifyCa,
    VerifyHost,
}

#[derive(Debug, Default)]
pub(super) struct Tls {
    pub mode: Option<Mode>,
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
}

#[derive(Clone, Copy)]
enum Meaning {
    Mode,
    Ca,
    Cert,
    Key,
    /// Not about TLS, and left to the driver.
    Driver,
    /// Supported with only these values, which ask for nothing that does not happen anyway.
    Only(&'static [&'static str]),
}

/// The options of a database's own client.
pub(super) struct Client {
    /// The names of the [`MODES`].
    modes: [&'static str; 5],
    /// Each with its spellings in a URL, and the variable that stands in for it, if any.
    options: &'static [(&'static str, &'static str, Meaning)],
    hint: &'static str,
}

const MODES: [Mode; 5] = [
    Mode::Off,
    Mode::Preferred,
    Mode::Required,
    Mode::VerifyCa,
    Mode::VerifyHost,
];
const UNSUPPORTED: Meaning = Meaning::Only(&[]);
/// In place of a CA file.
const SYSTEM: &str = "system";

#[rustfmt::skip]
pub(super) const PSQL: Client = Client {
    modes: ["disable", "prefer", "require", "verify-ca", "verify-full"],
    options: &[
        ("sslmode ssl-mode", "PGSSLMODE", Meaning::Mode),
        ("sslrootcert ssl-root-cert ssl-ca", "PGSSLROOTCERT", Meaning::Ca),
        ("sslcert ssl-cert", "PGSSLCERT", Meaning::Cert),
        ("sslkey ssl-key", "PGSSLKEY", Meaning::Key),
        ("host hostaddr port dbname user password", "", Meaning::Driver),
        ("application_name options statement-cache-capacity", "", Meaning::Driver),
        ("channel_binding", "PGCHANNELBINDING", Meaning::Only(&["disable", "prefer"])),
        ("gssencmode", "PGGSSENCMODE", Meaning::Only(&["disable", "prefer"])),
        ("requiressl", "PGREQUIRESSL", Meaning::Only(&["0"])),
        ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", Meaning::Only(&["TLSv1.2"])),
        ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Meaning::Only(&["TLSv1.3"])),
        ("sslcertmode", "PGSSLCERTMODE", Meaning::Only(&["allow"])),
        ("sslcompression", "PGSSLCOMPRESSION", Meaning::Only(&["0"])),
        ("sslnegotiation", "PGSSLNEGOTIATION", Meaning::Only(&["postgres"])),
        ("sslsni", "PGSSLSNI", Meaning::Only(&["1"])),
        ("sslcrl", "PGSSLCRL", UNSUPPORTED),
        ("sslcrldir", "PGSSLCRLDIR", UNSUPPORTED),
        ("require_auth", "PGREQUIREAUTH", UNSUPPORTED),
        ("requirepeer", "PGREQUIREPEER", UNSUPPORTED),
        ("service", "PGSERVICE", UNSUPPORTED),
    ],
    hint: "sslmode, sslrootcert, sslcert and sslkey",
};

pub(super) const MYSQL: Client = Client {
    modes: [
        "disabled",
        "preferred",
        "required",
        "verify_ca",
        "verify_identity",
    ],
    options: &[
        ("ssl-mode sslmode", "", Meaning::Mode),
        ("ssl-ca sslca", "", Meaning::Ca),
        ("ssl-cert sslcert", "", Meaning::Cert),
        ("ssl-key sslkey", "", Meaning::Key),
        (
            "socket charset collation timezone time-zone",
            "",
            Meaning::Driver,
        ),
        (
            "tls-sni-servername statement-cache-capacity",
            "",
            Meaning::Driver,
        ),
    ],
    hint: "ssl-mode, ssl-ca, ssl-cert and ssl-key",
};

impl Client {
    /// Gives `url` with only the driver's options, and what it and the environment say of TLS.
    pub fn split(
        &self,
        mut url: Url,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<(Url, Tls), String> {
        let given = Vec::from_iter(url.query_pairs().into_owned());
        self.refuse_unknown(&given)?;
        url.set_query(None);
        let mut tls = Tls::default();
        for &(spellings, variable, meaning) in self.options {
            let mut values = given.iter().filter(|(name, _)| is_among(name, spellings));
            if let Meaning::Driver = meaning {
                url.query_pairs_mut().extend_pairs(values);
                continue;
            }
            let inherited = || Some((variable.to_owned(), environment(variable)?));
            if let Some((name, value)) = values.next_back().cloned().or_else(inherited) {
                self.set(&mut tls, meaning, &name, value)?;
            }
        }
        Ok((url, tls))
    }

    fn refuse_unknown(&self, given: &[(String, String)]) -> Result<(), String> {
        let is_known = |name| self.options.iter().any(|option| is_among(name, option.0));
        let Some(at) = given.iter().position(|(name, _)| !is_known(name)) else {
            return Ok(());
        };
        // A password with a bare ? or & in it ends up among the options.
        let may_be_secret = given[..at].iter().any(|(name, _)| name == "password")
            || given
                .iter()
                .any(|(name, value)| name.contains('@') || value.contains('@'));
        let option = match may_be_secret {
            true => format!("number {}", at + 1),
            false => format!("{:?}", given[at].0),
        };
        Err(format!(
            "the URL's option {option} is not supported; those for TLS are {}",
            self.hint
        ))
    }

    fn set(
        &self,
        tls: &mut Tls,
        meaning: Meaning,
        name: &str,
        value: String,
    ) -> Result<(), String> {
        let only = |values: &[&str]| match values {
            [] => format!("{name} is not supported"),
            values => format!("{name} is supported only as {}", values.join(", ")),
        };
        match meaning {
            Meaning::Mode => {
                let found = self
                    .modes
                    .iter()
                    .position(|mode| mode.eq_ignore_ascii_case(&value));
                tls.mode = Some(MODES[found.ok_or_else(|| only(&self.modes))?]);
            }
            _ if value.is_empty() => {}
            Meaning::Only(values) if !values.contains(&&*value) => return Err(only(values)),
            Meaning::Only(_) | Meaning::Driver => {}
            _ if value.contains("-----BEGIN") => {
                return Err(format!(
                    "{name} must name a file, and not hold its contents"
                ));
            }
            Meaning::Ca => tls.ca = Some(value),
            Meaning::Cert => tls.cert = Some(value),
            Meaning::Key => tls.key = Some(value),
        }
        Ok(())
    }
}

impl Tls {
    pub fn ca_file(&self) -> Option<&str> {
        self.ca.as_deref().filter(|&ca| ca != SYSTEM)
    }

    /// A CA file is checked unless TLS is off. The system's authorities sign for anybody, so they
    /// prove nothing without the host's name.
    pub fn mode_in_effect(&self) -> Result<Mode, String> {
        match (self.mode, self.ca.as_deref()) {
            (Some(mode @ (Mode::Off | Mode::VerifyHost)), _) => Ok(mode),
            (None, Some(SYSTEM)) => Ok(Mode::VerifyHost),
            (_, Some(SYSTEM)) | (Some(Mode::VerifyCa), None) => Err(
                "name a CA file, or check the host's name too (verify-full, verify_identity), \
                 as anybody can get a certificate from the system's authorities"
                    .to_owned(),
            ),
            (_, Some(_)) => Ok(Mode::VerifyCa),
            (mode, None) => Ok(mode.unwrap_or(Mode::Preferred)),
        }
    }
}

fn is_among(name: &str, spellings: &str) -> bool {
    // The driver takes `options[search_path]=relay` for `options=-c search_path=relay`.
    let is_setting = name.starts_with("options[") && name.ends_with(']');
    let name = if is_setting { "options" } else { name };
    spellings.split(' ').any(|spelling| spelling == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(client: &Client, query: &str, variable: (&str, &str)) -> Result<Mode, String> {
        let url = Url::parse(&format!("db://host/relay?{query}")).unwrap();
        let environment = |name: &str| (name == variable.0).then(|| variable.1.to_owned());
        client.split(url, environment)?.1.mode_in_effect()
    }

    const NONE: (&str, &str) = ("OTHER", "");

    #[test]
    fn the_url_goes_before_the_environment_and_its_last_word_counts() {
        let off = ("PGSSLMODE", "disable");
        assert_eq!(mode(&PSQL, "", off), Ok(Mode::Off));
        assert_eq!(mode(&MYSQL, "", off), Ok(Mode::Preferred));
        assert_eq!(
            mode(&PSQL, "sslmode=prefer&ssl-mode=require", off),
            Ok(Mode::Required)
        );
        let ca = ("PGSSLROOTCERT", "ca.pem");
        assert_eq!(mode(&PSQL, "sslmode=require", ca), Ok(Mode::VerifyCa));
        assert_eq!(
            mode(&PSQL, "sslmode=require&sslrootcert=", ca),
            Ok(Mode::Required)
        );
    }

    #[test]
    fn the_systems_authorities_need_the_hosts_name() {
        assert_eq!(
            mode(&PSQL, "sslrootcert=system", NONE),
            Ok(Mode::VerifyHost)
        );
        assert!(mode(&PSQL, "sslrootcert=system&sslmode=require", NONE).is_err());
        assert!(mode(&MYSQL, "ssl-mode=VERIFY_CA", NONE).is_err());
    }

    #[test]
    fn what_would_have_no_effect_is_refused_and_no_secret_is_quoted() {
        for (client, query, variable, named) in [
            (&MYSQL, "sslMode=VERIFY_IDENTITY", NONE, "sslMode"),
            (&MYSQL, "ssl-crl=crl.pem", NONE, "ssl-crl"),
            (&MYSQL, "password=hunter2", NONE, "password"),
            (&PSQL, "ssl=true", NONE, "\"ssl\""),
            (&PSQL, "sslpassword=hunter2", NONE, "sslpassword"),
            (&PSQL, "sslmode=allow", NONE, "verify-full"),
            (&PSQL, "sslmode=hunter2", NONE, "sslmode"),
            (&PSQL, "channel_binding=require", NONE, "channel_binding"),
            (&PSQL, "sslkey=-----BEGIN%20hunter2", NONE, "sslkey"),
            (&PSQL, "password=a&hunter2", NONE, "number 2"),
            (&PSQL, "hunter2=@host/relay", NONE, "number 1"),
            (&PSQL, "", ("PGSSLCRL", "crl.pem"), "PGSSLCRL"),
            (&PSQL, "", ("PGSSLMODE", "verify_full"), "PGSSLMODE"),
        ] {
            let refusal = mode(client, query, variable).unwrap_err();
            assert!(
                refusal.contains(named) && !refusal.contains("hunter2"),
                "{refusal}"
            );
        }
    }

    #[test]
    fn the_driver_gets_its_own_options_and_no_others() {
        let url = "db://host/relay?sslsni=1&options[search_path]=a%20b&sslmode=require&port=1";
        let (url, _) = PSQL.split(url.parse().unwrap(), |_| None).unwrap();
        assert_eq!(url.query(), Some("port=1&options%5Bsearch_path%5D=a+b"));
    }
}
