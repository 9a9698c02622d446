//! Names come from users' files, so escape sequences in them must not reach the terminal.

/// `text` with its control characters spelled out.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { out.extend(character.escape_default()) } else { out.push(character) }
    }
    out
}
