//! Finding, loading and saving the settings file.
//!
//! Under sudo the file is still the user's, and is read and written with the user's rights.

use std::env::var_os;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::args::ViewOptions;
use crate::rights;
use crate::source::decode_text;
use crate::tui::Settings;

const LARGEST_FILE: u64 = 64 << 10;

pub struct Config {
    path: Option<PathBuf>,
    /// The file's settings, overridden by the options and the environment.
    pub settings: Settings,
}

impl Config {
    pub fn load(options: &ViewOptions) -> Result<Self> {
        let path = options.config.clone().or_else(default_path);
        let mut settings = Settings::default();
        if let Some(path) = &path {
            let text = match rights::as_user(|| read(path)) {
                // Only a file that the user named has to exist.
                Err(error) if options.config.is_none() && is_missing(&error) => String::new(),
                result => result.with_context(|| format!("cannot read {}", path.display()))?,
            };
            settings =
                Settings::parse(&text).map_err(|cause| anyhow!("{}, {cause}", path.display()))?;
        }
        if options.no_color || var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            settings.color = false;
        }
        if options.ascii || locale_lacks_unicode() {
            settings.ascii = true;
        }
        if options.readonly {
            settings.readonly = true;
        }
        Ok(Self { path, settings })
    }

    /// Returns what to tell the user.
    pub fn save(&self, settings: &Settings) -> Result<String> {
        let path =
            self.path.as_ref().context("cannot save: neither HOME nor XDG_CONFIG_HOME is set")?;
        rights::as_user(|| self.write(path, settings))
            .with_context(|| format!("cannot save {}", path.display()))?;
        Ok(format!("saved {}", path.display()))
    }

    fn write(&self, path: &Path, settings: &Settings) -> io::Result<()> {
        // The file may be a link into a folder of dotfiles, and must stay one.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let old_text = match read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            result => result?,
        };
        // Only what the user changed since the start is saved, so options such as --ascii are not.
        let at_start = &self.settings;
        let new_text = settings.write_into(&old_text, at_start).map_err(io::Error::other)?;
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        // Renaming replaces the file whole or not at all.
        let draft = path.with_added_extension("new");
        fs::write(&draft, new_text)?;
        fs::rename(&draft, &path)
    }
}

fn default_path() -> Option<PathBuf> {
    let folder = match var_os("XDG_CONFIG_HOME").map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => folder,
        _ => rights::home()?.join(".config"),
    };
    Some(folder.join("otop/config.toml"))
}

fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(io::Error::other("it is over 64 KiB, so it is not otop's settings"));
    }
    Ok(decode_text(&bytes).into_owned())
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// sudo and ssh often drop the locale, so a missing one is taken to have Unicode.
pub fn locale_lacks_unicode() -> bool {
    for name in ["LC_ALL", "LC_CTYPE", "LANG"] {
        if let Some(locale) = var_os(name)
            && !locale.is_empty()
        {
            let locale = locale.to_string_lossy().to_lowercase();
            return !locale.replace('-', "").contains("utf8");
        }
    }
    false
}
