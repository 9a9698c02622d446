//! From text to data.

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::datum::{Datum, Symbol};
use crate::layout::{FIXNUM_BITS, TAG_BITS};

/// How deeply forms may nest, so that the passes can recurse.
pub const MAX_DEPTH: usize = 10_000;

const ABBREVIATIONS: [(&str, &str); 4] =
    [("'", "quote"), ("`", "quasiquote"), (",@", "unquote-splicing"), (",", "unquote")];

/// The text ends inside a datum. At a prompt, more may come.
#[derive(Debug, thiserror::Error)]
#[error("the text ends before this form does; is a `)` or `\"` missing?")]
pub struct Unfinished;

/// A form at the top level, and where it starts, as `file:line`.
pub type Located = (Datum, String);

/// The text starts on `line` of `file`.
pub fn read(file: &str, text: &str, line: usize) -> Result<Vec<Located>> {
    let mut reader = Reader { rest: text.trim_start_matches('\u{feff}'), line, depth: 0 };
    let mut forms = Vec::new();
    loop {
        reader.skip_space().with_context(|| format!("{file}:{}", reader.line))?;
        if reader.rest.is_empty() {
            return Ok(forms);
        }
        let place = format!("{file}:{}", reader.line);
        forms.push((reader.datum().context(place.clone())?, place));
    }
}

struct Reader<'t> {
    rest: &'t str,
    line: usize,
    depth: usize,
}

impl<'t> Reader<'t> {
    fn next(&mut self) -> Result<char> {
        let next = self.rest.chars().next().ok_or(Unfinished)?;
        self.take(next.len_utf8());
        Ok(next)
    }

    fn take(&mut self, bytes: usize) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        self.line += taken.matches('\n').count();
        taken
    }

    fn take_until(&mut self, stop: impl Fn(char) -> bool) -> &'t str {
        self.take(self.rest.find(stop).unwrap_or(self.rest.len()))
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.starts_with(prefix) && !self.take(prefix.len()).is_empty()
    }

    fn skip_space(&mut self) -> Result<()> {
        loop {
            self.take_until(|next| !next.is_whitespace());
            if self.eat(";") || self.eat("#!") {
                self.take_until(|next| matches!(next, '\n' | '\r'));
            } else if self.eat("#;") {
                self.datum()?;
            } else if self.eat("#|") {
                self.skip_block_comment()?;
            } else {
                return Ok(());
            }
        }
    }

    fn skip_block_comment(&mut self) -> Result<()> {
        let mut open = 1;
        while open > 0 {
            if self.eat("#|") {
                open += 1;
            } else if self.eat("|#") {
                open -= 1;
            } else {
                self.next()?;
            }
        }
        Ok(())
    }

    fn datum(&mut self) -> Result<Datum> {
        self.depth += 1;
        ensure!(self.depth <= MAX_DEPTH, "forms nest more than {MAX_DEPTH} deep");
        self.skip_space()?;
        let datum = if let Some((_, name)) = ABBREVIATIONS.iter().find(|(mark, _)| self.eat(mark)) {
            Datum::list(vec![Datum::Symbol(Symbol::new(name)), self.datum()?], None)
        } else if self.eat("(") {
            self.list(")")?
        } else if self.eat("[") {
            self.list("]")?
        } else if self.eat("#(") {
            Datum::Vector(self.list(")")?.items().context("a dot in a vector")?.into())
        } else if self.eat("\"") {
            Datum::String(self.quoted('"')?.into())
        } else if self.eat("|") {
            Datum::Symbol(Symbol::new(&self.quoted('|')?))
        } else if self.eat("#\\") {
            Datum::Character(character(self.next()?, self.take_until(is_delimiter))?)
        } else {
            match self.take_until(is_delimiter) {
                "" => bail!("an unexpected `{}` on line {}", self.next()?, self.line),
                word => atom(word)?,
            }
        };
        self.depth -= 1;
        Ok(datum)
    }

    fn list(&mut self, close: &str) -> Result<Datum> {
        let (mut items, mut tail) = (Vec::new(), None);
        loop {
            self.skip_space()?;
            if self.eat(close) {
                return Ok(Datum::list(items, tail));
            }
            match self.datum()? {
                _ if tail.is_some() => bail!("more than one datum follows a dot on line {}", self.line),
                dot if dot.is_symbol(".") && !items.is_empty() => tail = Some(self.datum()?),
                item => items.push(item),
            }
        }
    }

    fn quoted(&mut self, close: char) -> Result<String> {
        let mut text = String::new();
        loop {
            match self.next()? {
                end if end == close => return Ok(text),
                '\\' => text.extend(self.escape()?),
                plain => text.push(plain),
            }
        }
    }

    fn escape(&mut self) -> Result<Option<char>> {
        Ok(Some(match self.next()? {
            'a' => '\x07',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'x' => {
                let digits = self.take_until(|next| !next.is_ascii_hexdigit());
                code_point(digits).filter(|_| self.eat(";")).context("`\\x` needs a code point and a `;`")?
            }
            '\n' | '\r' => {
                self.take_until(|next| !next.is_whitespace());
                return Ok(None);
            }
            itself @ ('\\' | '"' | '|') => itself,
            other => bail!("an unknown escape `\\{other}`"),
        }))
    }
}

fn is_delimiter(next: char) -> bool {
    next.is_whitespace() || "()[]\";".contains(next)
}

fn code_point(digits: &str) -> Option<char> {
    char::from_u32(u32::from_str_radix(digits, 16).ok()?)
}

fn character(first: char, rest: &str) -> Result<char> {
    Ok(match format!("{first}{rest}").to_lowercase().as_str() {
        _ if rest.is_empty() => first,
        "space" => ' ',
        "newline" | "linefeed" => '\n',
        "tab" => '\t',
        "return" => '\r',
        "null" | "nul" => '\0',
        name => {
            name.strip_prefix('x').and_then(code_point).ok_or(anyhow!("an unknown character #\\{name}"))?
        }
    })
}

fn atom(word: &str) -> Result<Datum> {
    let (radix, digits) = match word.split_at_checked(2) {
        Some(("#x", digits)) => (16, digits),
        Some(("#o", digits)) => (8, digits),
        Some(("#b", digits)) => (2, digits),
        _ => (10, word),
    };
    let unsigned = digits.strip_prefix(['+', '-']).unwrap_or(digits);
    if !unsigned.is_empty() && unsigned.chars().all(|digit| digit.is_digit(radix)) {
        let value = i64::from_str_radix(digits, radix).ok();
        let fixnum = value.filter(|&value| value << TAG_BITS >> TAG_BITS == value);
        return fixnum
            .map(Datum::Integer)
            .with_context(|| format!("{word} does not fit in {FIXNUM_BITS} bits"));
    }
    Ok(match (word, word.parse()) {
        ("#t" | "#T" | "#true", _) => Datum::Boolean(true),
        ("#f" | "#F" | "#false", _) => Datum::Boolean(false),
        ("+inf.0", _) => Datum::Float(f64::INFINITY),
        ("-inf.0", _) => Datum::Float(f64::NEG_INFINITY),
        ("+nan.0", _) => Datum::Float(f64::NAN),
        // To Rust, `inf` and `nan` are numbers too.
        (_, Ok(value)) if !unsigned.starts_with(char::is_alphabetic) => Datum::Float(value),
        _ if word.starts_with('#') => bail!("unknown syntax {word}"),
        _ => Datum::Symbol(Symbol::new(word)),
    })
}
