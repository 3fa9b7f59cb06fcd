//! Draws a screen's lane: its frame times, and below them its flips, vblanks and drops.

use std::ptr;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Span;

use crate::model::frames::{Frame, frame_time_without_rest_ns};
use crate::text::duration;
use crate::tui::App;
use crate::tui::app::timeline::{Selection, frame_span};
use crate::tui::feed::{ScreenId, TimelinePiece};
use crate::tui::view::frame_times::{self, DROPPED, FrameColumn, MARK_STYLE};
use crate::tui::view::scale::{TimeScale, instant};
use crate::tui::view::widgets::set_cell;

const FLIP: &str = "│";
const VBLANK: &str = "'";

pub fn draw(buffer: &mut Buffer, area: Rect, screen: &ScreenId, scale: &TimeScale, app: &App) {
    let Some(marks) = area.rows().next_back() else { return };
    let columns = frame_times::columns(screen, &app.data.timeline.frames, scale, u64::MAX);
    let bars = Rect { height: area.height - 1, ..area };
    frame_times::draw_bars(buffer, bars, &columns);

    if let Some(Selection::Frame(frame)) = &app.timeline.selected
        && screen.is(&frame.screen)
    {
        for x in scale.xs_touching(&frame_span(frame)) {
            set_cell(buffer, x, marks.y, "━", Style::new().fg(Color::Reset).bold());
        }
    }
    for (x, column) in (marks.x..).zip(&columns) {
        if column.has_flip {
            set_cell(buffer, x, marks.y, FLIP, Style::new());
        } else if column.has_vblank {
            set_cell(buffer, x, marks.y, VBLANK, Style::new().dim());
        }
    }
    frame_times::draw_trouble(buffer, marks, &columns);
    if let Some(row) = bars.rows().next_back() {
        label_wide_frames(buffer, row, &columns);
    }
}

/// Writes each frame's time on its bar, where that is wide enough.
fn label_wide_frames(buffer: &mut Buffer, row: Rect, columns: &[FrameColumn]) {
    let address = |column: &FrameColumn| column.longest.map(ptr::from_ref::<Frame>);
    let mut x = row.x;
    for of_one_frame in columns.chunk_by(|left, right| address(left) == address(right)) {
        let width = of_one_frame.len();
        if let Some(length_ns) = of_one_frame[0].longest.and_then(frame_time_without_rest_ns) {
            let label = duration(length_ns);
            if label.len() < width {
                // The bar has set the colour already.
                buffer.set_string(x + 1, row.y, label, Style::new().reversed());
            }
        }
        x += width as u16;
    }
}

/// Draws the vblanks that the kernel reported of one display controller.
pub fn draw_vblanks(
    buffer: &mut Buffer,
    row: Rect,
    crtc: u32,
    scale: &TimeScale,
    pieces: &[Arc<TimelinePiece>],
) {
    if row.height == 0 {
        return;
    }
    for vblank in pieces.iter().flat_map(|piece| piece.vblanks()) {
        if vblank.crtc == crtc {
            for x in scale.xs_touching(&instant(vblank.time_ns)) {
                set_cell(buffer, x, row.y, VBLANK, Style::new());
            }
        }
    }
}

pub fn legend() -> [Span<'static>; 3] {
    [
        format!(" {FLIP} flip  {VBLANK} vblank  ").dim(),
        Span::styled(DROPPED, MARK_STYLE),
        " drop ".dim(),
    ]
}
