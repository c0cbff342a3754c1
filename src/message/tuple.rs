//! Tuples as text: `1,2`, with a backslash before each comma and backslash of a part.

pub fn join(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut text = String::new();
    for part in parts {
        for c in part.as_ref().chars() {
            if matches!(c, ',' | '\\') {
                text.push('\\');
            }
            text.push(c);
        }
        text.push(',');
    }
    text.pop();
    text
}

/// The reverse of [`join`].
pub fn split(text: &str) -> Vec<String> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            ',' => parts.push(std::mem::take(&mut part)),
            '\\' if chars.as_str().starts_with([',', '\\']) => part.extend(chars.next()),
            c => part.push(c),
        }
    }
    parts.push(part);
    parts
}
