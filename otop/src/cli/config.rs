//! The settings file. It is the invoking user's, and is read and written with that user's rights.

use std::env::var_os;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::tui::Settings;
use anyhow::{Context, Result, anyhow};

use crate::cli::args::Shared;
use crate::cli::sudo_user;

const LARGEST_FILE: u64 = 64 << 10;

pub struct Config {
    path: Option<PathBuf>,
    /// With what the options and the environment say.
    pub settings: Settings,
}

fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(io::Error::other("it is over 64 KiB, so it is not otop's settings"));
    }
    Ok(crate::source::decode_text(&bytes).into())
}

fn read_if_there(path: &Path) -> io::Result<String> {
    read(path).or_else(|error| {
        if error.kind() == ErrorKind::NotFound { Ok(String::new()) } else { Err(error) }
    })
}

/// sudo and ssh often drop the locale, so only one that is set counts.
fn lacks_unicode() -> bool {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .find_map(|name| var_os(name).filter(|value| !value.is_empty()));
    locale.is_some_and(|locale| {
        !locale.to_string_lossy().to_lowercase().replace('-', "").contains("utf8")
    })
}

impl Config {
    pub fn load(shared: &Shared) -> Result<Self> {
        let folder =
            var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let usual = folder
            .or_else(|| Some(sudo_user::home()?.join(".config")))
            .map(|folder| folder.join("otop/config.toml"));
        let path = shared.look.config.clone().or(usual);
        let mut settings = Settings::default();
        if let Some(path) = &path {
            let text = match sudo_user::with_own_rights(|| read(path)) {
                Err(error)
                    if shared.look.config.is_none()
                        && [ErrorKind::NotFound, ErrorKind::NotADirectory]
                            .contains(&error.kind()) =>
                {
                    String::new()
                }
                text => text.with_context(|| format!("cannot read {}", path.display()))?,
            };
            settings =
                Settings::parse(&text).map_err(|cause| anyhow!("{}, {cause}", path.display()))?;
        }
        settings.color &=
            !shared.look.no_color && var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        settings.ascii |= shared.look.ascii || lacks_unicode();
        settings.readonly |= shared.look.readonly;
        Ok(Self { path, settings })
    }

    /// Returns what to tell the user.
    pub fn save(&self, settings: &Settings) -> Result<String> {
        let path =
            self.path.as_ref().context("cannot save: neither HOME nor XDG_CONFIG_HOME is set")?;
        let saved = sudo_user::with_own_rights(|| {
            // Through a link, as into a folder of dotfiles; and whole or not at all.
            let path = path.canonicalize().unwrap_or(path.clone());
            let text = settings
                .write_into(&read_if_there(&path)?, &self.settings)
                .map_err(io::Error::other)?;
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let fresh = path.with_added_extension("new");
            std::fs::write(&fresh, text).and_then(|()| std::fs::rename(&fresh, &path))
        });
        saved.with_context(|| format!("cannot save {}", path.display()))?;
        Ok(format!("saved {}", path.display()))
    }
}
