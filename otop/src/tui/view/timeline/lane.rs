//! Draws a ring's or a process's lane: the jobs as bars, and below them who waits.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

use super::column::LaneColumn;
use crate::text::{kernels, printable};
use crate::tui::App;
use crate::tui::app::colours::ProcessColours;
use crate::tui::app::timeline::{Lane, SelectedJob, Selection};
use crate::tui::feed::label_of;
use crate::tui::view::scale::TimeScale;
use crate::tui::view::theme::{Palette, STEPS_PER_CELL};
use crate::tui::view::widgets::set_cell;

/// A lane with at least this many lines ends with a blank one.
const HEIGHT_FOR_GAP: u16 = 4;
/// A job must be this many columns wide for a thin line to be drawn at its start.
const WIDTH_FOR_EDGE: usize = 3;
/// A job must be this many columns wide for a name to be written on it.
const WIDTH_FOR_NAME: usize = 5;

pub fn draw(
    buffer: &mut Buffer,
    area: Rect,
    lane: &Lane,
    columns: &[LaneColumn],
    scale: &TimeScale,
    app: &App,
) {
    if area.height == 0 {
        return;
    }
    let painter = LanePainter::new(area, scale, app);
    for (x, column) in (area.x..).zip(columns) {
        if column.is_known {
            painter.draw_column(buffer, x, column);
        }
    }
    painter.label_wide_jobs(buffer, lane, columns);
    if let Some(Selection::Job(selected)) = &app.timeline.selected
        && has_job(lane, selected)
    {
        painter.mark_selection(buffer, selected);
    }
}

fn has_job(lane: &Lane, selected: &SelectedJob) -> bool {
    match lane {
        Lane::Ring(ring) => selected.job().ring.key == *ring,
        Lane::Process(owner) => label_of(selected.job().owner()) == *owner,
        Lane::Screen(_) | Lane::Vblanks { .. } => false,
    }
}

struct LanePainter<'a> {
    /// The lines for the jobs' bars. There is at least one.
    bars: Rect,
    /// The line below the bars that shows who waits, if the lane has room for it.
    waiting_y: Option<u16>,
    scale: &'a TimeScale,
    colours: &'a ProcessColours,
    palette: Palette,
}

impl<'a> LanePainter<'a> {
    fn new(area: Rect, scale: &'a TimeScale, app: &'a App) -> Self {
        // Below the bars come the line that shows who waits, and then the blank line.
        let lines_below = match area.height {
            HEIGHT_FOR_GAP.. => 2,
            2.. => 1,
            _ => 0,
        };
        let bars = Rect { height: area.height - lines_below, ..area };
        Self {
            bars,
            waiting_y: (lines_below > 0).then_some(bars.bottom()),
            scale,
            colours: &app.data.history.colours,
            palette: Palette::new(&app.settings),
        }
    }

    fn baseline_y(&self) -> u16 {
        self.bars.bottom() - 1
    }

    fn draw_column(&self, buffer: &mut Buffer, x: u16, column: &LaneColumn) {
        if column.running_owner().is_none() {
            set_cell(buffer, x, self.baseline_y(), ".", Style::new().dim());
        }
        // On a lane of one line, a wait shows only where no bar is drawn over it.
        if let Some((pid, owner)) = column.waiting_owner {
            let y = self.waiting_y.unwrap_or(self.baseline_y());
            let colour = self.palette.colour(self.colours.slot_of_owner(*pid, owner));
            set_cell(buffer, x, y, "╌", Style::new().fg(colour).not_dim());
        }
        let Some((pid, owner)) = column.running_owner() else { return };
        let slot = self.colours.slot_of_owner(*pid, owner);
        let steps = self.height_in_steps(column);
        let cell_bottoms = (0..steps).step_by(STEPS_PER_CELL.into());
        for (y, cell_bottom) in (self.bars.top()..self.bars.bottom()).rev().zip(cell_bottoms) {
            set_cell(
                buffer,
                x,
                y,
                self.palette.fill(slot, steps - cell_bottom),
                self.palette.colour(slot),
            );
        }
    }

    /// The height of a column's bar, in eighths of a cell. A bar has the full height unless its
    /// column is crowded. The height then shows for how much of the time the ring was busy.
    fn height_in_steps(&self, column: &LaneColumn) -> u16 {
        let full = self.bars.height * STEPS_PER_CELL;
        if !column.is_crowded {
            return full;
        }
        let busy = (u64::from(full) * column.covered_ns).div_ceil(self.scale.column_ns());
        busy.min(full.into()) as u16
    }

    /// A ring's lane names each job's owner, and a process's lane names each job's ring. A kernel
    /// has its own name in both.
    fn label_wide_jobs(&self, buffer: &mut Buffer, lane: &Lane, columns: &[LaneColumn]) {
        let middle_y = self.bars.y + (self.bars.height - 1) / 2;
        let mut x = self.bars.x;
        for of_one_job in columns.chunk_by(|left, right| left.running_job() == right.running_job())
        {
            let width = of_one_job.len();
            if width >= WIDTH_FOR_EDGE
                && let Some((pid, owner)) = of_one_job[0].running_owner()
            {
                let style = self.palette.text_on(self.colours.slot_of_owner(*pid, owner));
                for y in self.bars.top()..self.bars.bottom() {
                    set_cell(buffer, x, y, "▏", style);
                }
                if width >= WIDTH_FOR_NAME {
                    let name = match lane {
                        Lane::Process(_) => of_one_job[0].running_ring().unwrap_or(owner),
                        _ => owner,
                    };
                    let label = match of_one_job[0].running_kernel() {
                        Some(kernel) => kernels::short_name(kernel).into(),
                        None => printable(name),
                    };
                    buffer.set_stringn(x + 1, middle_y, label, width - 1, style);
                }
            }
            x += width as u16;
        }
    }

    /// Draws a line under the selected job's wait, and arrows under its bar.
    fn mark_selection(&self, buffer: &mut Buffer, selected: &SelectedJob) {
        let style = Style::new().fg(Color::Reset).bold();
        if let Some(y) = self.waiting_y
            && let Some(wait) = selected.job().wait()
        {
            for x in self.scale.xs_touching(&wait.until(selected.turn.start)) {
                set_cell(buffer, x, y, "━", style);
            }
        }
        let y = self.waiting_y.unwrap_or(self.baseline_y());
        for x in self.scale.xs_touching(&selected.turn) {
            set_cell(buffer, x, y, "▲", style);
        }
    }
}
