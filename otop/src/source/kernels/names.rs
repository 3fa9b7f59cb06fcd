//! Turning the names of a process's kernels into those that its source code has.

use cpp_demangle::{DemangleOptions, Symbol};
use foldhash::HashMap;

use super::protocol::{COPY_NAMES, NAME_SLOTS, Work};
use crate::sample::Text;

/// A name is cut to this many bytes. Templates can make one many times longer.
const LONGEST_NAME: usize = 1_000;
const UNNAMED: &str = "[unnamed kernel]";

pub struct Names {
    by_slot: HashMap<u32, Text>,
    copies: [Text; COPY_NAMES.len()],
}

impl Default for Names {
    fn default() -> Self {
        Self { by_slot: HashMap::default(), copies: COPY_NAMES.map(Text::from) }
    }
}

impl Names {
    pub fn set(&mut self, slot: u32, mangled: &[u8]) {
        if (slot as usize) < NAME_SLOTS {
            self.by_slot.insert(slot, demangle(mangled));
        }
    }

    /// Returns `None` for a slot or a kind that does not exist.
    pub fn of(&self, work: &Work) -> Option<&Text> {
        match work.kind.checked_sub(1) {
            None => self.by_slot.get(&work.name_slot),
            Some(copy) => self.copies.get(copy as usize),
        }
    }
}

/// Takes text up to [`LONGEST_NAME`], and then fails. A short symbol can stand for a name of
/// gigabytes, and the failure stops the work on it.
#[derive(Default)]
struct LimitedText(String);

impl std::fmt::Write for LimitedText {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        let room = LONGEST_NAME.saturating_sub(self.0.len());
        self.0.push_str(&text[..text.floor_char_boundary(room)]);
        if text.len() > room { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// A name that is not C++'s stays as it is.
fn demangle(mangled: &[u8]) -> Text {
    if mangled.is_empty() {
        return UNNAMED.into();
    }
    // Without the prefix, a name such as `f` would be read as the type `float`.
    if mangled.starts_with(b"_Z")
        && let Ok(symbol) = Symbol::new(mangled)
    {
        let mut name = LimitedText::default();
        // Every kernel returns nothing, so its type would only take up room.
        let result =
            symbol.structured_demangle(&mut name, &DemangleOptions::new().no_return_type());
        if result.is_ok() || name.0.len() >= LONGEST_NAME {
            return name.0.into();
        }
    }
    String::from_utf8_lossy(&mangled[..mangled.len().min(LONGEST_NAME)]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected names are those that binutils' `c++filt` gives, without the return type.
    #[test]
    fn only_names_from_cplusplus_change() {
        for (mangled, expected) in [
            ("_Z6vecAddPKfS0_Pfi", "vecAdd(float const*, float const*, float*, int)"),
            ("_ZN2at6native4fillILi4EfEEviT0_", "at::native::fill<4, float>(int, float)"),
            ("ampere_sgemm_128x64_nn", "ampere_sgemm_128x64_nn"),
            ("f", "f"),
            ("_Zbroken", "_Zbroken"),
            ("", UNNAMED),
        ] {
            assert_eq!(&*demangle(mangled.as_bytes()), expected);
        }
    }

    #[test]
    fn a_long_name_is_cut() {
        let mangled = format!("_Z1f{}", "y".repeat(3_000));
        let name = demangle(mangled.as_bytes());
        assert!(name.starts_with("f(unsigned long long, ") && name.len() == LONGEST_NAME);
    }
}
