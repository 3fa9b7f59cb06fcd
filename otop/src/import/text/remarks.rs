//! The lines in which the writers of traces tell of lost events.

const PERF_LOST: &str = "PERF_RECORD_LOST";

/// `events` is a lower bound, which is 1 where the line has no count.
pub enum Remark<'a> {
    /// `# entries-in-buffer/entries-written: 392/99999   #P:4`
    Header { in_buffer: u64, written: u64 },
    /// `##### CPU 1 buffer started ####`. If any buffer was overwritten, the kernel prints this for
    /// every CPU, and so also for those that were merely quiet.
    BufferStarted,
    /// tracefs prints `CPU:1 [LOST 5 EVENTS]`, and trace-cmd `CPU:1 [5 EVENTS DROPPED]`.
    Lost { instance: &'a str, cpu: u32, events: u64 },
    /// perf's `Processed 900 events and lost 2 chunks!`, or a record of a loss that has no time.
    LostAtUnknownTime { events: u64 },
}

impl<'a> Remark<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        if let Some((_, counts)) = line.split_once("entries-written:") {
            let mut counts = numbers(counts);
            return Some(Self::Header { in_buffer: counts.next()?, written: counts.next()? });
        }
        if line.contains("# CPU") && line.contains("buffer started") {
            return Some(Self::BufferStarted);
        }
        if let Some((prefix, report)) = line.split_once("CPU:")
            && (report.contains("LOST") || report.contains("DROPPED"))
        {
            let mut numbers = numbers(report);
            return Some(Self::Lost {
                instance: prefix.trim_matches(['>', ' ', '\t', ':']),
                cpu: numbers.next().unwrap_or(0) as u32,
                events: numbers.next().unwrap_or(1),
            });
        }
        if let Some((_, report)) = line.split_once(PERF_LOST) {
            return lost_count(report).map(|events| Self::LostAtUnknownTime { events });
        }
        if line.contains("Processed ") && line.contains(" and lost ") {
            return Some(Self::LostAtUnknownTime { events: 1 });
        }
        None
    }
}

/// How many events a record of perf says were lost. It is `None` for other kinds of record.
pub fn lost_by_perf(event_name: &str, fields: &str) -> Option<u64> {
    if event_name.starts_with(PERF_LOST) { lost_count(fields) } else { None }
}

/// Reads the count that ends a report, as in `lost 2312`. It is `None` if nothing was lost.
fn lost_count(report: &str) -> Option<u64> {
    let count = numbers(report).next_back().unwrap_or(1);
    if count > 0 { Some(count) } else { None }
}

fn numbers(text: &str) -> impl DoubleEndedIterator<Item = u64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}
