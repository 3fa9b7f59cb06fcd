//! Reads the settings from a TOML file, and writes changes back into it.
//!
//! People edit this file by hand. The spelling of names is therefore lenient, an error suggests
//! what was meant, and saving keeps the file's comments.

use std::ops::Range;

use toml_edit::{Document, DocumentMut, Item, TomlError, Value};

use super::{Group, Settings};
use crate::text::columns::{COLUMNS, Column};
use crate::text::parse::parse_interval;

const KEYS: [&str; 10] = [
    "interval",
    "sort",
    "descending",
    "columns",
    "tree",
    "group",
    "color",
    "ascii",
    "mouse",
    "readonly",
];
/// Some editors put this at the start of a file.
const BYTE_ORDER_MARK: char = '\u{feff}';
/// A word is cut to this many characters before it is compared or quoted.
const LONGEST_WORD: usize = 64;

impl Settings {
    /// Reads the text of a settings file. An error begins with the number of its line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK);
        let document = Document::parse(text).map_err(|error| syntax_error(text, &error))?;
        let mut settings = Self::default();
        let mut seen = Vec::new();
        for (word, item) in document.iter() {
            let span = document.key(word).and_then(|key| key.span());
            let locate = |cause: String| with_line(text, span.clone(), &cause);
            if item.is_table_like() {
                return Err(locate("the settings have no sections: remove this line".into()));
            }
            let key = choose("setting", word, &KEYS, |key| key).map_err(locate)?;
            if seen.contains(&key) {
                return Err(locate(format!("`{key}` is set twice")));
            }
            seen.push(key);
            settings.set(key, item).map_err(locate)?;
        }
        if !seen.contains(&"descending") {
            settings.descending = settings.sort.starts_descending();
        }
        Ok(settings)
    }

    fn set(&mut self, key: &str, item: &Item) -> Result<(), String> {
        let value = item.as_value().ok_or("expected a value")?;
        match key {
            "interval" => self.interval = Some(parse_interval(&unquoted(value))?),
            "sort" => self.sort = parse_column(value)?,
            "descending" => self.descending = parse_switch(key, value)?,
            "columns" => self.columns = parse_columns(value)?,
            "tree" => self.tree = parse_switch(key, value)?,
            "group" => self.group = parse_group(value)?,
            "color" => self.color = parse_switch(key, value)?,
            "ascii" => self.ascii = parse_switch(key, value)?,
            "mouse" => self.mouse = parse_switch(key, value)?,
            "readonly" => self.readonly = parse_switch(key, value)?,
            _ => return Err(format!("there is no setting `{key}`")),
        }
        Ok(())
    }

    /// Takes the text of a settings file, and returns it with the user's changes.
    ///
    /// `start` is the settings as they were before those changes. Only values that differ from
    /// `start` are written, so that an option such as `--ascii` is not saved by accident.
    pub fn write_into(&self, text: &str, start: &Self) -> Result<String, String> {
        // A file with a mistake in it is left alone.
        Self::parse(text)?;
        let mut document: DocumentMut =
            text.trim_start_matches(BYTE_ORDER_MARK).parse().map_err(|_| "it is not TOML")?;
        for ((key, value), (_, before)) in self.saved_values().into_iter().zip(start.saved_values())
        {
            let has_changed = value.to_string() != before.to_string();
            // A new sort column is always saved with its direction. Otherwise the next start could
            // use that column's default direction.
            let goes_with_sort = key == "descending" && self.sort != start.sort;
            if has_changed || goes_with_sort {
                replace_value(&mut document, key, value);
            }
        }
        Ok(document.to_string())
    }

    /// The settings that can be changed in the TUI, each with its key.
    fn saved_values(&self) -> [(&'static str, Value); 8] {
        [
            ("sort", self.sort.name().into()),
            ("descending", self.descending.into()),
            ("columns", self.columns.iter().map(Column::name).collect()),
            ("tree", self.tree.into()),
            ("group", self.group.name().into()),
            ("color", self.color.into()),
            ("ascii", self.ascii.into()),
            ("mouse", self.mouse.into()),
        ]
    }
}

/// Sets a value. It keeps the user's spelling of the key, and the comment after the old value.
fn replace_value(document: &mut DocumentMut, key: &str, mut value: Value) {
    let in_file = document.iter().map(|(word, _)| word).find(|word| normalised(word) == key);
    let spelling = in_file.unwrap_or(key).to_owned();
    if let Some(old) = document.get(&spelling).and_then(Item::as_value) {
        *value.decor_mut() = old.decor().clone();
    }
    document[&spelling] = Item::Value(value);
}

fn syntax_error(text: &str, error: &TomlError) -> String {
    let cause = error.message().lines().next().unwrap_or_default();
    let advice = r#"a line is a `# comment`, or like `sort = "memory"` or `tree = true`"#;
    with_line(text, error.span(), &format!("{cause}; {advice}"))
}

/// Prefixes a message with the number of the line on which `span` starts.
fn with_line(text: &str, span: Option<Range<usize>>, message: &str) -> String {
    let offset = span.map_or(0, |span| span.start);
    let lines_before = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    format!("line {}: {message}", lines_before + 1)
}

/// A string's content, or any other value as it was written.
fn unquoted(value: &Value) -> String {
    match value.as_str() {
        Some(text) => text.into(),
        None => value.clone().decorated("", "").to_string(),
    }
}

fn parse_switch(key: &str, value: &Value) -> Result<bool, String> {
    value.as_bool().ok_or_else(|| format!("expected `{key} = true` or `{key} = false`"))
}

fn parse_group(value: &Value) -> Result<Group, String> {
    let word = value.as_str().ok_or("expected a group in quotes")?;
    choose("group", word, &Group::ALL, |group| group.name())
}

fn parse_column(value: &Value) -> Result<Column, String> {
    let word = value.as_str().ok_or("expected a column's name in quotes")?;
    choose("column", word, &COLUMNS.map(|(column, ..)| column), Column::name)
}

fn parse_columns(value: &Value) -> Result<Vec<Column>, String> {
    match value.as_array() {
        Some(names) if (1..=COLUMNS.len()).contains(&names.len()) => {
            names.iter().map(parse_column).collect()
        }
        _ => Err(r#"expected a list of columns, such as ["pid", "busy", "name"]"#.into()),
    }
}

/// Finds the choice that a word names. If there is none, the error suggests the nearest name.
/// `what` is the kind of choice, such as "column", for that error.
fn choose<T: Clone>(
    what: &str,
    word: &str,
    choices: &[T],
    name_of: fn(&T) -> &'static str,
) -> Result<T, String> {
    let word: String = word.chars().take(LONGEST_WORD).collect();
    let wanted = normalised(&word);
    if let Some(choice) = choices.iter().find(|choice| name_of(choice) == wanted) {
        return Ok(choice.clone());
    }
    let names = choices.iter().map(name_of);
    let nearest = names.min_by_key(|name| strsim::damerau_levenshtein(name, &wanted));
    Err(format!("there is no {what} `{wanted}`; the nearest is `{}`", nearest.unwrap_or_default()))
}

/// Turns `Host Memory` and `host-memory` into `host_memory`.
fn normalised(word: &str) -> String {
    word.trim().to_lowercase().replace(['-', ' '], "_")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_error_names_its_line_and_the_nearest_word() {
        for (text, error) in [
            (
                "tree = true\n\ncolums = []",
                "line 3: there is no setting `colums`; the nearest is `columns`",
            ),
            ("sort = 'memroy'", "line 1: there is no column `memroy`; the nearest is `memory`"),
            ("#\r\nmouse = 'no'", "line 2: expected `mouse = true` or `mouse = false`"),
            ("Tree = true\ntree = false", "line 2: `tree` is set twice"),
            ("interval = 0", "line 1: expected an interval from 10ms to 24h"),
        ] {
            assert_eq!(Settings::parse(text), Err(error.into()));
        }
    }

    #[test]
    fn saving_keeps_the_comments_and_reads_back() {
        let text = "\u{feff}# mine\r\nSORT = 'Host Memory' # why not\r\ninterval = 0.5\r\n";
        let start = Settings::parse(text).unwrap();
        assert_eq!(start.sort, Column::HostMemory);
        assert_eq!(start.interval, Some(Duration::from_millis(500)));

        let changed = Settings {
            sort: Column::Pid,
            columns: vec![Column::Pid, Column::Name],
            ..start.clone()
        };
        let saved = changed.write_into(text, &start).unwrap();
        assert!(saved.starts_with("# mine"), "{saved}");
        assert!(saved.contains("SORT = \"pid\" # why not"), "{saved}");
        assert_eq!(Settings::parse(&saved), Ok(changed));
    }
}
