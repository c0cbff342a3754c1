//! The value of `--listen` and `--console`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

/// Where to listen: the first of these that this machine has.
#[derive(Debug, Clone, PartialEq)]
pub struct Address(pub(super) Vec<SocketAddr>);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let bare = text.strip_prefix("http://").unwrap_or(text);
        let bare = bare.trim_end_matches('/');
        if let Ok(port) = bare.parse::<u16>() {
            return Ok(Self(vec![(Ipv4Addr::LOCALHOST, port).into()]));
        }
        if let Some(Ok(port)) = bare.strip_prefix(':').map(str::parse::<u16>) {
            let v6 = (Ipv6Addr::UNSPECIFIED, port).into();
            return Ok(Self(vec![v6, (Ipv4Addr::UNSPECIFIED, port).into()]));
        }
        let mut addresses = Vec::from_iter(bare.to_socket_addrs().map_err(|_| {
            format!(
                "{text:?} is no address; write it like 127.0.0.1:9090, or :9090 for all interfaces"
            )
        })?);
        // `localhost` has both, and clients that try only one try IPv4.
        addresses.sort_by_key(SocketAddr::is_ipv6);
        Ok(Self(addresses))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(text: &str) -> String {
        text.parse::<Address>().unwrap().0[0].to_string()
    }

    #[test]
    fn an_address_is_read_as_people_write_it() {
        assert_eq!(first("9090"), "127.0.0.1:9090");
        assert_eq!(first(":9090"), "[::]:9090");
        assert_eq!(first(" 0.0.0.0:9090 "), "0.0.0.0:9090");
        assert_eq!(first("[::1]:9090"), "[::1]:9090");
        assert_eq!(first("http://localhost:9090/"), "127.0.0.1:9090");
        for wrong in ["", "127.0.0.1", "70000", ":x"] {
            let problem = wrong.parse::<Address>().unwrap_err();
            assert!(problem.contains("is no address"), "{problem}");
        }
    }
}
