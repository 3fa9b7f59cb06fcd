//! The kernel's symbols, from `/proc/kallsyms`.

use std::fs::File;
use std::io::{BufRead, BufReader};

const PATH: &str = "/proc/kallsyms";

/// Finds the low 32 bits of each symbol's address, in one pass. Symbols of modules are not found.
///
/// An address is `None` if the kernel has no such symbol. It is `Some(0)` if the kernel hides the
/// address, or if the list cannot be opened.
pub fn low_addresses<const N: usize>(symbols: [&str; N]) -> [Option<u32>; N] {
    let Ok(file) = File::open(PATH) else { return [Some(0); N] };
    let mut reader = BufReader::new(file);
    let mut line = String::new();
    let mut found = [None; N];
    while found.contains(&None) && reader.read_line(&mut line).is_ok_and(|length| length > 0) {
        // A line has an address, a letter for the kind of symbol, and a name.
        let name = line.trim_end().rsplit(' ').next();
        if let Some(index) = symbols.iter().position(|&wanted| Some(wanted) == name) {
            let address = line.split(' ').next().and_then(|hex| u64::from_str_radix(hex, 16).ok());
            found[index] = address.map(|address| address as u32);
        }
        line.clear();
    }
    found
}

/// Whether the kernel certainly has no such symbol. It is false if the list cannot be opened.
pub fn lacks(symbol: &str) -> bool {
    low_addresses([symbol]) == [None]
}

/// The lines that contain `pattern`. There are none if the list cannot be read.
pub fn lines_with(pattern: &str) -> Vec<String> {
    let Ok(file) = File::open(PATH) else { return Vec::new() };
    let lines = BufReader::new(file).lines().map_while(Result::ok);
    lines.filter(|line| line.contains(pattern)).collect()
}
