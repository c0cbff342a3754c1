//! A producer's text in a command that someone will paste.

/// `word` as a shell takes it. Only a word with control characters needs more than POSIX has.
pub fn shell_word(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.,:/@+".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    if !word.chars().any(steers) {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    // A shell that lacks this form sees no quote that ends the word early.
    let escaped = word.bytes().map(|byte| match plain(byte.into()) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    });
    format!("$'{}'", escaped.collect::<String>())
}

/// Whether it can move the cursor, start a control sequence or reorder a line.
pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
