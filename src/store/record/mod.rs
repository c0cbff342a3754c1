//! Ledger rows and entries as bytes. Their types are apart from those of the rules, which are
//! therefore free to change.
//!
//! A record of format 1 is the [postcard](https://postcard.jamesmunns.com) encoding of its fields.
//! One of format 2 is [`MARK`], the same fields, and those that format 2 adds. No migration
//! rewrites records: each takes the newest format when it is next written.

mod entry;
mod ledger;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Result;

/// Format 1 starts with a positive number, whose first byte is even. Release 0.1.0 reads the second
/// and third bytes as variants that do not exist, and so never mistakes a record for one of its own.
const MARK: [u8; 3] = *b"KR2";

/// Something that the store keeps.
pub trait Record: Sized {
    /// Appends it to `bytes`.
    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>>;
    fn decode(bytes: &[u8]) -> Result<Self>;
}

fn encode(first: impl Serialize, second: impl Serialize, bytes: Vec<u8>) -> Result<Vec<u8>> {
    Ok(postcard::to_extend(&(MARK, first, second), bytes)?)
}

fn decode<First, Second>(bytes: &[u8]) -> Result<(First, Second)>
where
    First: DeserializeOwned,
    Second: DeserializeOwned + Default,
{
    Ok(match bytes.strip_prefix(&MARK) {
        Some(rest) => postcard::from_bytes(rest)?,
        None => (postcard::from_bytes(bytes)?, Second::default()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::{Ledger, Standing};

    #[test]
    fn a_ledger_row_of_format_1_is_read_and_then_written_in_format_2() {
        let first = [6, 3, 1, 1, b'7', 0, 0, 0, 2, 10, 12, 0, 0, 0];
        let ledger = Ledger::decode(&first).unwrap();
        assert_eq!((ledger.revision, ledger.standing), (3, Standing::Live));
        assert_eq!(ledger.version.as_ref().unwrap().as_str(), "7");
        assert_eq!((ledger.accepted, ledger.arrived, ledger.updated), (2, 5, 6));

        let second = ledger.encode(Vec::new()).unwrap();
        assert!(second.starts_with(&[&MARK[..], &first].concat()));
        assert_eq!(Ledger::decode(&second).unwrap(), ledger);
    }

    #[test]
    fn release_0_1_0_can_read_no_record_of_format_2() {
        for length in 0..200 {
            let record = [&MARK[..], &vec![0; length]].concat();
            assert!(postcard::from_bytes::<ledger::Ledger1>(&record).is_err());
            assert!(postcard::from_bytes::<entry::Entry1>(&record).is_err());
        }
    }
}
