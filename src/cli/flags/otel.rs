//! The `OTEL_*` variables that say whether spans are exported, and where to.

use std::time::Duration;

use super::{Mistakes, values};
use crate::observe::Collector;
use crate::target::Endpoint;
use crate::tls;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// A variable's name and its value.
type Setting = (String, String);

/// `Some(None)` if tracing is off.
pub fn check(
    environment: impl Fn(&str) -> Option<String>,
    mistakes: &mut Mistakes,
) -> Option<Option<Collector>> {
    let variable = |name: &str| {
        let value = environment(name).map(|value| value.trim().to_owned());
        Some((name.to_owned(), value.filter(|value| !value.is_empty())?))
    };
    let otlp = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let exporter = variable("OTEL_TRACES_EXPORTER");
    let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|it| lists(&it, "true"))
        || exporter.as_ref().is_some_and(|it| lists(it, "none"));
    if disabled || exporter.is_none() && otlp("ENDPOINT").is_none() {
        return Some(None);
    }
    if let Some((name, _)) = exporter.filter(|it| !lists(it, "otlp")) {
        mistakes.add(&name, "spans go out only by OTLP; write otlp or none");
    }
    if let Some((name, _)) = otlp("PROTOCOL").filter(|it| !lists(it, "http/protobuf")) {
        let fix =
            "only http/protobuf is spoken; write that, and name the collector's HTTP port (4318)";
        mistakes.add(&name, fix);
    }
    let timeout = otlp("TIMEOUT").map_or(Some(DEFAULT_TIMEOUT), |(name, millis)| {
        let millis = mistakes.check(&name, values::number(&millis, 1..=3_600_000));
        millis.map(Duration::from_millis)
    });

    let (name, url) = otlp("ENDPOINT").unwrap_or((String::new(), DEFAULT_ENDPOINT.to_owned()));
    let (mut endpoint, path) = mistakes.check(&name, Endpoint::split(&url))?;
    let path = match name.contains("TRACES") {
        true => format!("/{}", path.trim_start_matches('/')),
        false => format!("{}/v1/traces", path.trim_end_matches('/')),
    };
    if endpoint.is_https() {
        let [ca, cert, key] = ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"]
            .map(|name| otlp(name).map(|(_, path)| path));
        let files = tls::Files {
            ca: ca.as_deref(),
            cert: cert.as_deref(),
            key: key.as_deref(),
        };
        endpoint.tls = Some(mistakes.check(&name, tls::client_config(files))?);
    }
    Some(Some(Collector::new(endpoint, path, timeout?)))
}

fn lists((_, value): &Setting, word: &str) -> bool {
    let mut words = value.split(',');
    words.any(|it| it.trim().eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let environment = |name: &str| {
            let found = variables
                .iter()
                .find(|(it, _)| format!("OTEL_{it}") == name);
            found.map(|(_, value)| (*value).to_owned())
        };
        let mut mistakes = Mistakes::default();
        let collector = check(environment, &mut mistakes);
        let collector = mistakes.or(collector).map_err(|all| all.to_string())?;
        Ok(collector.map(|collector| collector.url()))
    }

    const BASE: (&str, &str) = ("EXPORTER_OTLP_ENDPOINT", "http://me:pw@otel:4318/a/\n");

    #[test]
    fn tracing_is_off_unless_asked_for() {
        assert_eq!(url(&[("SERVICE_NAME", "shop")]), Ok(None));
        assert_eq!(url(&[(BASE.0, "")]), Ok(None));
        assert_eq!(url(&[BASE, ("SDK_DISABLED", "TRUE")]), Ok(None));
        assert_eq!(url(&[BASE, ("TRACES_EXPORTER", "none")]), Ok(None));
    }

    #[test]
    fn only_the_general_endpoint_gets_the_path() {
        let url = |variables| url(variables).unwrap().unwrap();
        assert_eq!(url(&[BASE]), "http://otel:4318/a/v1/traces");
        let own = [BASE, ("EXPORTER_OTLP_TRACES_ENDPOINT", "http://jaeger:1/b")];
        assert_eq!(url(&own), "http://jaeger:1/b");
    }

    #[test]
    fn what_cannot_work_is_named() {
        let grpc = url(&[BASE, ("EXPORTER_OTLP_PROTOCOL", "grpc")]).unwrap_err();
        assert!(grpc.contains("OTEL_EXPORTER_OTLP_PROTOCOL: only http/protobuf"));
        let bare = url(&[(BASE.0, "otel:4318")]).unwrap_err();
        assert!(bare.contains("OTEL_EXPORTER_OTLP_ENDPOINT: "), "{bare}");
    }
}
