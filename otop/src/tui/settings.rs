//! What the user has chosen, and the TOML file that keeps it.

use std::time::Duration;

use toml_edit::{Document, DocumentMut, Item, Value};

use crate::text::columns::{COLUMNS, Column};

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
pub const GROUPS: [(&str, Group); 4] = [
    ("none", Group::None),
    ("user", Group::User),
    ("container", Group::Container),
    ("name", Group::Name),
];

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    pub interval: Option<Duration>,
    pub sort: Column,
    pub descending: bool,
    pub columns: Vec<Column>,
    pub tree: bool,
    pub group: Group,
    pub color: bool,
    pub ascii: bool,
    pub mouse: bool,
    pub readonly: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    None,
    User,
    Container,
    Name,
}

impl Default for Settings {
    fn default() -> Self {
        use Column::*;
        Self {
            interval: None,
            sort: Busy,
            descending: true,
            columns: vec![
                Pid, User, Gpu, Kind, Busy, Engines, Memory, Jobs, WaitP99, Launches, Copies,
                Blocked, Bound, Time, Power, Cpu, HostMemory, Workload, Name,
            ],
            tree: false,
            group: Group::None,
            color: true,
            ascii: false,
            mouse: true,
            readonly: false,
        }
    }
}

impl Group {
    pub fn name(self) -> &'static str {
        GROUPS.iter().find(|(_, group)| *group == self).map_or("", |(name, _)| name)
    }
}

fn plain(word: &str) -> String {
    word.trim().to_lowercase().replace(['-', ' '], "_")
}

/// An error names the nearest of the choices.
fn choose<T>(
    what: &str,
    word: &str,
    choices: impl Iterator<Item = (&'static str, T)>,
) -> Result<T, String> {
    let wanted = plain(&word.chars().take(64).collect::<String>());
    match choices.min_by_key(|(name, _)| strsim::damerau_levenshtein(name, &wanted)) {
        Some((name, choice)) if name == wanted => Ok(choice),
        nearest => Err(format!(
            "there is no {what} `{wanted}`; the nearest is `{}`",
            nearest.map_or("", |(name, _)| name)
        )),
    }
}

fn column(value: &Value) -> Result<Column, String> {
    let name = value.as_str().ok_or("expected a column's name in quotes")?;
    choose("column", name, COLUMNS.into_iter().map(|(column, name, ..)| (name, column)))
}

impl Settings {
    /// An error begins with its line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let at = |span: Option<std::ops::Range<usize>>, cause: &str| {
            let line = 1 + text
                .bytes()
                .take(span.map_or(0, |span| span.start))
                .filter(|&byte| byte == b'\n')
                .count();
            format!("line {line}: {cause}")
        };
        let document = Document::parse(text).map_err(|error| {
            let cause = error.message().lines().next().unwrap_or_default();
            at(
                error.span(),
                &format!(
                    "{cause}; a line is a `# comment`, or like `sort = \"memory\"` or `tree = true`"
                ),
            )
        })?;
        let (mut settings, mut seen) = (Self::default(), Vec::new());
        for (word, item) in document.iter() {
            let span = document.key(word).and_then(|key| key.span());
            if item.is_table_like() {
                return Err(at(span, "the settings have no sections: remove this line"));
            }
            let key = choose("setting", word, KEYS.into_iter().map(|key| (key, key)))
                .map_err(|cause| at(span.clone(), &cause))?;
            if seen.contains(&key) {
                return Err(at(span, &format!("`{key}` is set twice")));
            }
            seen.push(key);
            settings.set(key, item).map_err(|cause| at(span, &cause))?;
        }
        if !seen.contains(&"descending") {
            settings.descending = settings.sort.starts_descending();
        }
        Ok(settings)
    }

    fn set(&mut self, key: &str, item: &Item) -> Result<(), String> {
        let value = item.as_value().ok_or("expected a value")?;
        let switch =
            || value.as_bool().ok_or(format!("expected `{key} = true` or `{key} = false`"));
        match key {
            "interval" => {
                let text = value
                    .as_str()
                    .map_or_else(|| value.clone().decorated("", "").to_string(), String::from);
                self.interval = Some(crate::text::parse::parse_interval(&text)?);
            }
            "sort" => self.sort = column(value)?,
            "descending" => self.descending = switch()?,
            "columns" => {
                let names =
                    value.as_array().filter(|names| (1..=COLUMNS.len()).contains(&names.len()));
                self.columns = names
                    .ok_or(r#"expected a list of columns, such as ["pid", "busy", "name"]"#)?
                    .iter()
                    .map(column)
                    .collect::<Result<_, _>>()?;
            }
            "tree" => self.tree = switch()?,
            "group" => {
                self.group = choose(
                    "group",
                    value.as_str().ok_or("expected a group in quotes")?,
                    GROUPS.into_iter(),
                )?
            }
            "color" => self.color = switch()?,
            "ascii" => self.ascii = switch()?,
            "mouse" => self.mouse = switch()?,
            _ => self.readonly = switch()?,
        }
        Ok(())
    }

    /// Changes in a file's text what has changed since `start`, and keeps its comments.
    pub fn write_into(&self, text: &str, start: &Self) -> Result<String, String> {
        Self::parse(text)?;
        let mut document: DocumentMut =
            text.trim_start_matches('\u{feff}').parse().map_err(|_| "it is not TOML")?;
        let values = |settings: &Self| -> [(&str, Value); 8] {
            [
                ("sort", settings.sort.name().into()),
                ("descending", settings.descending.into()),
                ("columns", Value::from_iter(settings.columns.iter().map(Column::name))),
                ("tree", settings.tree.into()),
                ("group", settings.group.name().into()),
                ("color", settings.color.into()),
                ("ascii", settings.ascii.into()),
                ("mouse", settings.mouse.into()),
            ]
        };
        for ((key, mut value), (_, before)) in values(self).into_iter().zip(values(start)) {
            if value.to_string() != before.to_string()
                || (key == "descending" && self.sort != start.sort)
            {
                let spelling = document
                    .iter()
                    .map(|(word, _)| word)
                    .find(|word| plain(word) == key)
                    .unwrap_or(key)
                    .to_owned();
                if let Some(old) = document.get(&spelling).and_then(Item::as_value) {
                    *value.decor_mut() = old.decor().clone();
                }
                document[&spelling] = Item::Value(value);
            }
        }
        Ok(document.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_told_with_its_line_and_the_nearest_word() {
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
        assert_eq!(
            (&start.sort, start.interval),
            (&Column::HostMemory, Some(Duration::from_millis(500)))
        );
        let changed = Settings {
            sort: Column::Pid,
            columns: vec![Column::Pid, Column::Name],
            ..start.clone()
        };
        let saved = changed.write_into(text, &start).unwrap();
        assert!(
            saved.starts_with("# mine") && saved.contains("SORT = \"pid\" # why not"),
            "{saved}"
        );
        assert_eq!(Settings::parse(&saved), Ok(changed));
    }
}
