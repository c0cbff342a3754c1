//! A stream of bytes as UTF-8 lines.

use std::io::{self, Cursor, Read};

use encoding_rs::{Decoder, Encoding};

const CHUNK: usize = 64 << 10;
/// In bytes. It bounds memory, whatever the file is.
const LONGEST_RECORD: usize = 16 << 20;

/// Every line ends in `\n`. Bytes that are not of the encoding become U+FFFD, which matters only
/// in the columns that are read.
pub struct Text {
    input: Box<dyn Read>,
    /// `None` at the end.
    decoder: Option<Decoder>,
    decoded: Cursor<String>,
    after_return: bool,
    since_record: usize,
}

impl Text {
    pub fn new(input: Box<dyn Read>, charset: &'static Encoding) -> Self {
        Self {
            input,
            decoder: Some(charset.new_decoder()),
            decoded: Cursor::default(),
            after_return: false,
            since_record: 0,
        }
    }

    /// The beginning, which is still to be read, and whether that is all.
    pub fn sample(&mut self) -> io::Result<(&str, bool)> {
        self.decode()?;
        Ok((self.decoded.get_ref(), self.decoder.is_none()))
    }

    pub fn record_ended(&mut self) {
        self.since_record = 0;
    }

    fn decode(&mut self) -> io::Result<()> {
        let Some(decoder) = &mut self.decoder else {
            return Ok(());
        };
        let mut bytes = Vec::with_capacity(CHUNK);
        let last = self
            .input
            .by_ref()
            .take(CHUNK as u64)
            .read_to_end(&mut bytes)?
            < CHUNK;
        let mut text =
            String::with_capacity(decoder.max_utf8_buffer_length(CHUNK).unwrap_or(4 * CHUNK));
        _ = decoder.decode_to_string(&bytes, &mut text, last);
        let split = std::mem::replace(&mut self.after_return, text.ends_with('\r'));
        let text = text.strip_prefix('\n').filter(|_| split).unwrap_or(&text);
        self.decoded = Cursor::new(text.replace("\r\n", "\n").replace('\r', "\n"));
        self.decoder.take_if(|_| last);
        Ok(())
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.since_record > LONGEST_RECORD {
            let limit = LONGEST_RECORD >> 20;
            return Err(io::Error::other(format!(
                "a row is longer than {limit} MiB, or a quote is not closed"
            )));
        }
        loop {
            match self.decoded.read(buffer)? {
                0 if self.decoder.is_some() && !buffer.is_empty() => self.decode()?,
                read => {
                    self.since_record += read;
                    return Ok(read);
                }
            }
        }
    }
}
