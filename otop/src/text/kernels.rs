//! A command's kernels, in words and table cells.

use crate::model::stat::{KernelFigures, KernelSummary};
use crate::text::{count, duration, marked, percent, printable};

/// The table has this many kernels. JSON has more.
const MOST_ROWS: usize = 10;
const LONGEST_NAME: usize = 80;

/// Says how the GPU's time divides up, and how long the GPU waited for the host.
pub fn summary(summary: &KernelSummary) -> Vec<String> {
    if summary.busy_ns == 0 {
        return vec!["No kernel or copy was seen.".into()];
    }
    let share = |part_ns: u64| format!("{:.0} %", 100.0 * part_ns as f64 / summary.busy_ns as f64);
    let mut first = format!(
        "Kernels and copies ran for {}. Copies ran in {} of that",
        marked(Some(summary.busy_ns), !summary.complete, duration),
        share(summary.copy_ns)
    );
    if summary.nccl_ns > 0 {
        first += &format!(", and NCCL in {}", share(summary.nccl_ns));
    }
    let mut lines = vec![first + "."];
    // Missing kernels would look like gaps.
    if summary.complete && summary.gaps > 0 {
        let time = duration(summary.gap_ns);
        let longest = duration(summary.longest_gap_ns);
        lines.push(match summary.gaps {
            1 => format!("The GPU waited for the host once, for {time}."),
            gaps => format!(
                "The GPU waited for the host for {time}, in {} gaps of up to {longest}.",
                count(gaps)
            ),
        });
    }
    lines
}

/// A row for each of the top kernels: its time, its share, its count, its mean time and its name.
pub fn rows(kernels: &[KernelFigures]) -> Vec<Vec<String>> {
    let all_ns: u64 = kernels.iter().map(|kernel| kernel.busy_ns).sum();
    let mut rows = Vec::new();
    for kernel in kernels.iter().take(MOST_ROWS) {
        rows.push(vec![
            duration(kernel.busy_ns),
            percent(100.0 * kernel.busy_ns as f64 / all_ns.max(1) as f64),
            count(kernel.count),
            crate::text::or_unknown(kernel.busy_ns.checked_div(kernel.count), duration),
            short_name(&kernel.name),
        ]);
    }
    rows
}

/// PyTorch's kernels differ mostly deep inside their templates. So a long name first loses its
/// parameters and the namespaces in it, and only then its end.
pub fn short_name(name: &str) -> String {
    let mut name = printable(name).into_owned();
    if name.chars().count() > LONGEST_NAME {
        name = without_namespaces(without_parameters(&name));
    }
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name,
    }
}

fn without_parameters(name: &str) -> &str {
    if !name.ends_with(')') {
        return name;
    }
    let mut depth = 0;
    for (index, character) in name.char_indices().rev() {
        match character {
            ')' => depth += 1,
            '(' if depth == 1 => return &name[..index],
            '(' => depth -= 1,
            _ => {}
        }
    }
    name
}

fn without_namespaces(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let mut short = String::new();
    for part in name.split_inclusive("::") {
        let Some(before) = part.strip_suffix("::") else { return short + part };
        let kept = before.trim_end_matches(|one: char| one.is_alphanumeric() || one == '_');
        // After a bracket, the colons join a type or a function to something inside it.
        short += if kept.len() == before.len() { part } else { kept };
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_what_tells_it_apart() {
        let name = "at::native::vectorized_elementwise_kernel<4, at::native::(anonymous namespace)::\
                    GeluFunctor<float>, std::array<char*, 2ul> >(int, at::native::Gelu<float>)";
        let short = "vectorized_elementwise_kernel<4, GeluFunctor<float>, array<char*, 2ul> >";
        assert_eq!(short_name(name), short);
        assert_eq!(short_name("at::fill(int)"), "at::fill(int)");
        assert_eq!(short_name(&"é".repeat(99)), "é".repeat(80) + "...");
    }
}
