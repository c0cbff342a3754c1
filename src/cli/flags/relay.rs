//! Pace, retries, orphans and what is kept.

use std::collections::BTreeSet;
use std::time::Duration;

use super::per_kind::Kinds;
use super::{Mistakes, values};
use crate::pipeline::Settings;
use crate::rules::{DEFAULT_MAX_ATTEMPTS, Policy};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Pace and retries")]
pub struct RelayFlags {
    /// Requests at once
    #[arg(long, value_name = "N", default_value = "16")]
    pub concurrency: String,

    /// The most requests a second that this relay starts, retries and released orphans included
    #[arg(long, value_name = "N")]
    pub rate: Option<String>,

    /// Unacked deliveries from each queue [default: follows the service's pace, up to 1024]
    #[arg(long, value_name = "N")]
    pub prefetch: Option<String>,

    /// The wait before the first retry. It doubles up to 10 minutes
    #[arg(long, value_name = "DURATION", default_value = "1s")]
    pub retry_delay: String,

    /// Failures after which a message is dead. The default lasts about a day
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_ATTEMPTS.to_string())]
    pub max_attempts: String,

    /// What a child of KIND does about a missing parent: wait, or have a placeholder sent
    #[arg(
        long,
        value_name = "[KIND=]wait|placeholder",
        help_heading = "Orphans and history"
    )]
    pub missing_parent: Vec<String>,

    /// Make a dead letter of an orphan that has waited this long [default: never]
    #[arg(long, value_name = "DURATION", help_heading = "Orphans and history")]
    pub orphan_timeout: Option<String>,

    /// Look an entity of KIND up before sending its create, and skip that if the service has it
    #[arg(long, value_name = "KIND", help_heading = "Orphans and history")]
    pub skip_existing: Vec<String>,

    /// How long message ids and skipped messages are kept
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "7d",
        help_heading = "Orphans and history"
    )]
    pub remember: String,

    /// Keep delivered messages too, for `list delivered` and `replay delivered`
    #[arg(
        long,
        value_name = "DURATION|forever",
        help_heading = "Orphans and history"
    )]
    pub journal: Option<String>,
}

impl RelayFlags {
    /// `looked_up` says whether there is a lookup for a kind.
    pub fn check(
        self,
        declared: &[&str],
        looked_up: impl Fn(&str) -> bool,
        lease: Option<Duration>,
        mistakes: &mut Mistakes,
    ) -> Option<Settings> {
        let concurrency =
            mistakes.check("--concurrency", values::number(&self.concurrency, 1..=4096));
        let rate = |text: &str| values::number(text, 0.001..=1_000_000.0);
        let rate = mistakes.optional("--rate", &self.rate, rate);
        let prefetch = |text: &str| values::number(text, 1..=u16::MAX);
        let prefetch = mistakes.optional("--prefetch", &self.prefetch, prefetch);
        let retry_delay = mistakes.check("--retry-delay", values::duration(&self.retry_delay));
        let max_attempts = mistakes.check(
            "--max-attempts",
            values::number(&self.max_attempts, 1..=1_000_000_000),
        );
        let orphan_timeout =
            mistakes.optional("--orphan-timeout", &self.orphan_timeout, values::duration);
        let remember = mistakes.check("--remember", values::duration(&self.remember));
        let journal_for = self
            .journal
            .as_deref()
            .filter(|span| !span.trim().eq_ignore_ascii_case("forever"));
        let journal_for = journal_for
            .map(|span| values::duration(span).map_err(|problem| problem + ", or forever"));
        let journal_for = mistakes.check("--journal", journal_for.transpose());

        let modes = [("wait", false), ("placeholder", true)];
        let stand_ins =
            Kinds { declared, mistakes }.one("--missing-parent", &self.missing_parent, |it| {
                values::choice(it, &modes)
            });
        let placeholders = declared
            .iter()
            .filter(|kind| stand_ins.of(kind) == Some(true));

        let mut skip_existing = BTreeSet::new();
        for kind in &self.skip_existing {
            let kind =
                values::declared_kind(kind.trim(), declared).and_then(|kind| {
                    match looked_up(kind) {
                        true => Ok(kind.to_owned()),
                        false => Err(format!(
                            "there is no way to look a {kind} up; add --exists or --exists-sql"
                        )),
                    }
                });
            skip_existing.extend(mistakes.check("--skip-existing", kind));
        }

        Some(Settings {
            policy: Policy {
                retry_delay: retry_delay?,
                max_attempts: max_attempts?,
                orphan_timeout: orphan_timeout?,
                journal: self.journal.is_some(),
                remember: remember?,
            },
            concurrency: concurrency?,
            rate: rate?,
            prefetch: prefetch?,
            journal_for: journal_for?,
            lease: lease?,
            placeholders: placeholders.map(|kind| (*kind).to_owned()).collect(),
            skip_existing,
        })
    }
}
