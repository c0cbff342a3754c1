//! Where the broker is, and what to consume.

use super::secure::Secure;
use super::{Mistakes, urls};
use crate::broker::{Address, Binding, Cluster, Settings, check_name};

const LOCAL_BROKER: &str = "amqp://127.0.0.1:5672";

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Broker")]
pub struct AmqpFlags {
    /// The broker's URL, or @FILE that holds it; repeat for the nodes of a cluster
    /// [default: amqp://127.0.0.1:5672]
    #[arg(long, value_name = "URL")]
    pub amqp: Vec<String>,

    /// Trust the authorities in this PEM file for amqps://, in place of the system's
    #[arg(long, value_name = "FILE")]
    pub amqp_ca: Option<String>,

    /// Show the broker this client certificate (PEM)
    #[arg(long, value_name = "FILE")]
    pub amqp_cert: Option<String>,

    /// The key of --amqp-cert, unless that file holds it too
    #[arg(long, value_name = "FILE")]
    pub amqp_key: Option<String>,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Broker")]
pub struct BrokerFlags {
    /// A queue to consume; repeat for several
    #[arg(long, value_name = "NAME")]
    pub queue: Vec<String>,

    /// Create a queue that is missing, as a durable one, and do not wait for it
    #[arg(long)]
    pub declare: bool,

    /// Bind the queue to an exchange; repeats. With several queues, put QUEUE= first
    #[arg(long, value_name = "EXCHANGE:KEY")]
    pub bind: Vec<String>,

    #[command(flatten)]
    pub connection: AmqpFlags,
}

impl AmqpFlags {
    pub fn check(self, mistakes: &mut Mistakes) -> Option<Cluster> {
        let mut texts: Vec<&str> = self.amqp.iter().map(String::as_str).collect();
        if texts.is_empty() {
            texts.push(LOCAL_BROKER);
        }
        let parse = |text| -> Result<Vec<Address>, String> {
            urls::servers(text, "amqp")?
                .iter()
                .map(|url| url.parse())
                .collect()
        };
        let lists = texts.into_iter().map(parse);
        let lists: Vec<_> = lists.map(|list| mistakes.check("--amqp", list)).collect();
        let addresses = Option::<Vec<_>>::from_iter(lists).map(|lists| lists.concat());

        let mut secure = Secure::new("--amqp", [&self.amqp_ca, &self.amqp_cert, &self.amqp_key]);
        let encrypted = || addresses.iter().flatten().map(Address::is_tls);
        let tls = match secure.given() {
            Some(flags) if !encrypted().all(|it| it) => {
                mistakes.add(&flags, "amqp:// is not encrypted; write --amqp amqps://");
                return None;
            }
            None if !encrypted().any(|it| it) => None,
            _ => Some(secure.config(mistakes)?),
        };
        let addresses = addresses?;
        Some(Cluster { addresses, tls })
    }
}

impl BrokerFlags {
    /// Leaves [`Settings::alone`] off.
    pub fn check(self, mistakes: &mut Mistakes) -> Option<Settings> {
        let cluster = self.connection.check(mistakes);
        if self.queue.is_empty() {
            mistakes.add(
                "--queue",
                "name the queue to consume, as in --queue catalog",
            );
        }
        let mut queues: Vec<String> = Vec::new();
        let mut sound = !self.queue.is_empty();
        for queue in self.queue.iter().map(|queue| queue.trim()) {
            sound &= mistakes.check("--queue", check_name(queue)).is_some();
            if !queues.iter().any(|known| known == queue) {
                queues.push(queue.to_owned());
            }
        }
        let bindings = self.bind.iter().map(|text| binding(text.trim(), &queues));
        let bindings: Vec<_> = bindings.map(|b| mistakes.check("--bind", b)).collect();
        Some(Settings {
            cluster: cluster.filter(|_| sound)?,
            queues,
            declare: self.declare,
            bindings: Option::from_iter(bindings)?,
            alone: false,
            takes_turns: false,
        })
    }
}

fn binding(text: &str, queues: &[String]) -> Result<Binding, String> {
    let mut named = queues.iter().filter_map(|queue| {
        let rest = text.strip_prefix(queue.as_str())?.strip_prefix('=')?;
        Some((queue.clone(), rest))
    });
    let (queue, rest) = match (named.next(), queues) {
        (Some(named), _) => named,
        (None, [] | [_]) => (queues.concat(), text),
        (None, [first, ..]) => {
            return Err(format!(
                "{text:?} does not say which --queue it is for; write it like {:?}",
                format!("{first}=EXCHANGE:KEY")
            ));
        }
    };
    let mut colons = rest.match_indices(':').map(|(at, _)| at);
    let mut colons = colons.by_ref().filter(|&at| !rest[..at].ends_with('\\'));
    let (Some(colon), None) = (colons.next(), colons.next()) else {
        return Err(format!(
            "{text:?} is not EXCHANGE:KEY; write it like 'shop:#', with \\: for any other colon"
        ));
    };
    let [exchange, key] = [&rest[..colon], &rest[colon + 1..]].map(|part| part.replace("\\:", ":"));
    check_name(&exchange)?;
    if !key.is_empty() {
        check_name(&key)?;
    }
    Ok(Binding {
        queue,
        exchange,
        key,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::flags::testing::{checked, parsed};

    fn check(line: &str) -> Result<Settings, String> {
        checked(parsed(line), BrokerFlags::check)
    }

    #[test]
    fn settings_show_their_addresses_and_no_password() {
        let cluster = |line| format!("{:?}", check(line).unwrap().cluster);
        assert_eq!(cluster("--queue q"), "[127.0.0.1:5672]");
        let several = "--queue q --amqp amqp://u:hunter2@a,b:1/ --amqp amqp://[::1]";
        assert_eq!(cluster(several), "[a:5672, b:1, [::1]:5672]");
    }

    #[test]
    fn a_binding_names_its_queue_where_there_are_several() {
        let settings = check(r"--queue a --queue b --queue a --bind b=Shop\:Sold:").unwrap();
        assert_eq!(settings.queues, ["a", "b"]);
        let Binding {
            queue,
            exchange,
            key,
        } = &settings.bindings[0];
        assert_eq!([queue, exchange, key], ["b", "Shop:Sold", ""]);
        let unnamed = check("--queue a --queue b --bind shop:#");
        assert!(unnamed.unwrap_err().contains("a=EXCHANGE:KEY"));
    }

    #[test]
    fn all_mistakes_are_told_at_once() {
        let told = check("--amqp http://u:hunter2@a --amqp-ca /missing --bind a:b:c").unwrap_err();
        for flag in ["--amqp:", "--amqp-ca:", "--queue:", "--bind:"] {
            assert!(told.contains(flag), "{flag} is not in {told}");
        }
        assert!(!told.contains("hunter2"));
        let plain = check("--queue q --amqp-ca ca.pem").unwrap_err();
        assert!(plain.contains("amqps://"));
    }
}
