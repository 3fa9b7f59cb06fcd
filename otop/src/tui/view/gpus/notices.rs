//! Words a GPU's troubles, and makes them stand out.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::model::trouble::Trouble;
use crate::model::{Device, Snapshot};
use crate::sample::Throttle;
use crate::text::{self, celsius, figures, marked};
use crate::tui::App;
use crate::tui::view::theme::{ALERT, CAUTION, FAILURE, WARNING};

const MINUTE_NS: u64 = 60_000_000_000;
const MINUTES_PER_HOUR: u64 = 60;
/// There is room for ` +2`.
const COUNT_WIDTH: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Failure,
    Warning,
    /// A GPU that works hard is at its power limit all day. That is worth knowing, but is no alarm.
    Remark,
}

struct Notice {
    level: Level,
    text: String,
}

/// What is wrong with one GPU, the worst first.
pub struct Notices {
    notices: Vec<Notice>,
}

impl Level {
    fn style(self) -> Style {
        match self {
            Self::Failure => ALERT,
            Self::Warning => CAUTION,
            Self::Remark => Style::new().fg(WARNING),
        }
    }
}

impl Notices {
    pub fn of(device: &Device, snapshot: &Snapshot, app: &App) -> Self {
        let mut notices: Vec<Notice> = device.troubles().into_iter().map(notice).collect();
        for process in snapshot.processes.iter().filter(|process| process.device == device.id) {
            if let Some(idle_ns) = app.data.history.idle_holding_ns(process, device) {
                let held = marked(process.memory_bytes, process.memory_is_estimate, text::bytes);
                let text = format!("{held} {}", idle_text(idle_ns));
                notices.push(Notice { level: Level::Warning, text });
            }
        }
        notices.sort_by_key(|notice| notice.level);
        Self { notices }
    }

    /// The style of the GPU's number, if it has more than remarks.
    pub fn badge_style(&self) -> Option<Style> {
        let worst = self.notices.first()?.level;
        (worst != Level::Remark).then(|| worst.style())
    }

    pub fn border_style(&self) -> Option<Style> {
        match self.notices.first()?.level {
            Level::Failure => Some(Style::new().fg(FAILURE)),
            Level::Warning => Some(Style::new().fg(WARNING)),
            Level::Remark => None,
        }
    }

    /// As many whole notices as fit, and then the number of the others.
    pub fn line(&self, width: u16) -> Line<'static> {
        let mut line = Line::default();
        for (index, notice) in self.notices.iter().enumerate() {
            let remaining = self.notices.len() - index;
            let gap = if index == 0 { "" } else { " " };
            let badge = Span::styled(format!(" {} ", notice.text), notice.level.style());
            let reserved = if remaining > 1 { COUNT_WIDTH } else { 0 };
            if line.width() + gap.len() + badge.width() + reserved > width.into() {
                let rest = if index == 0 { " ! ".to_owned() } else { format!(" +{remaining}") };
                line.push_span(rest.fg(WARNING).bold());
                break;
            }
            line.extend([gap.into(), badge]);
        }
        line
    }
}

fn notice(trouble: Trouble) -> Notice {
    let level = match trouble {
        _ if trouble.is_failure() => Level::Failure,
        Trouble::Throttled(Throttle::Power) => Level::Remark,
        _ => Level::Warning,
    };
    let text = match trouble {
        Trouble::Lost => "fell off the bus".to_owned(),
        Trouble::Stale => "does not answer".to_owned(),
        Trouble::NeedsReset => "needs a reset".to_owned(),
        Trouble::UncorrectedErrors(1) => "1 ECC error".to_owned(),
        Trouble::UncorrectedErrors(count) => format!("{count} ECC errors"),
        Trouble::Throttled(reason) => format!("throttled by {}", figures::throttle(&reason)),
        Trouble::Hot { celsius: degrees } => format!("hot {}", celsius(degrees)),
        // Rounding up could call it full while some is left.
        Trouble::MemoryNearlyFull { percent } => format!("memory {}% full", percent.floor()),
    };
    Notice { level, text }
}

/// Gives `idle 12m+`. The plus is there because the process may have been idle before otop started.
pub fn idle_text(idle_ns: u64) -> String {
    let minutes = idle_ns / MINUTE_NS;
    if minutes < 2 * MINUTES_PER_HOUR {
        format!("idle {minutes}m+")
    } else {
        format!("idle {}h+", minutes / MINUTES_PER_HOUR)
    }
}
