//! Lists the programs that use a GPU, with their users. The list is also the legend of the GPU's
//! graph, so it has every colour that the graph still shows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::model::{Device, Process, Snapshot};
use crate::text::{self, marked, printable};
use crate::tui::App;
use crate::tui::app::colours::SHARED_SLOT;
use crate::tui::app::history::{Series, has_load};
use crate::tui::app::program::Program;
use crate::tui::view::theme::{Palette, styled_figure};
use crate::tui::view::widgets::{draw_right_aligned, percent_text, take_right, take_top, width_of};

/// A narrower list leaves out the loads.
const WIDTH_FOR_LOAD: u16 = 38;
const LOAD_WIDTH: u16 = 8;
const MEMORY_WIDTH: u16 = 10;
/// There is room for ` +12`.
const COUNT_WIDTH: usize = 4;

pub struct Occupant {
    /// `None` if it has no part in the graph.
    slot: Option<usize>,
    label: String,
    user: Option<String>,
    /// Whether its user has no other program on the GPU. The user is then its short name.
    is_users_only: bool,
    /// The sum of its processes. `None` if it has left the GPU, and is only in the graph.
    total: Option<Process>,
}

/// How much is said of each occupant on a line that several of them share.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Everything,
    NameAndMemory,
    Name,
}

/// Those with a colour come first, and among them the one with the most memory. `graph` is the
/// GPU's load, as far as it is drawn.
pub fn of(device: &Device, graph: &Series, snapshot: &Snapshot, app: &App) -> Vec<Occupant> {
    let colours = &app.data.history.colours;
    let mut occupants = Vec::new();
    for (program, processes) in programs_on(device, snapshot) {
        let total = Process::sum(program.name.clone(), &processes);
        let slot = colours.slot_of_program(&program);
        let is_drawn = slot != SHARED_SLOT || has_load(total.busy_percent);
        occupants.push(Occupant {
            slot: is_drawn.then_some(slot),
            label: printable(program.label()).into(),
            user: total.user_or_uid().map(|user| printable(&user).into()),
            is_users_only: false,
            total: Some(total),
        });
    }
    for (slot, holder) in colours.held() {
        if graph.has_slot(slot) && !occupants.iter().any(|other| other.slot == Some(slot)) {
            occupants.push(Occupant {
                slot: Some(slot),
                label: printable(holder.program.label()).into(),
                user: holder.user.as_deref().map(|user| printable(user).into()),
                is_users_only: false,
                total: None,
            });
        }
    }
    let mut programs_by_user: BTreeMap<Option<String>, usize> = BTreeMap::new();
    for occupant in &occupants {
        *programs_by_user.entry(occupant.user.clone()).or_default() += 1;
    }
    for occupant in &mut occupants {
        occupant.is_users_only = programs_by_user[&occupant.user] == 1;
    }
    occupants.sort_by_key(|occupant| (occupant.slot.is_none(), Reverse(occupant.memory_bytes())));
    occupants
}

/// The greatest number of programs that any of the GPUs has now.
pub fn most_on_one(devices: &[&Device], snapshot: &Snapshot) -> usize {
    devices.iter().map(|device| programs_on(device, snapshot).len()).max().unwrap_or(0)
}

fn programs_on<'a>(device: &Device, snapshot: &'a Snapshot) -> BTreeMap<Program, Vec<&'a Process>> {
    let mut programs: BTreeMap<Program, Vec<&Process>> = BTreeMap::new();
    for process in snapshot.processes.iter().filter(|process| process.device == device.id) {
        let has_left = process.exited && !has_load(process.busy_percent);
        if !has_left && let Some(program) = Program::of(process) {
            programs.entry(program).or_default().push(process);
        }
    }
    programs
}

/// Gives each occupant a line. Those for which there is none share the last one.
pub fn draw(buffer: &mut Buffer, mut area: Rect, mut occupants: &[Occupant], palette: Palette) {
    while let [first, rest @ ..] = occupants {
        let row = take_top(&mut area, 1);
        if area.height == 0 && !rest.is_empty() {
            shared_line(occupants, row.width, palette).render(row, buffer);
            return;
        }
        first.draw(buffer, row, palette);
        occupants = rest;
    }
}

/// Puts all occupants on one line, with as much detail as fits.
pub fn shared_line(occupants: &[Occupant], width: u16, palette: Palette) -> Line<'static> {
    for detail in [Detail::Everything, Detail::NameAndMemory, Detail::Name] {
        let line: Line =
            occupants.iter().flat_map(|occupant| occupant.entry(detail, palette)).collect();
        if line.width() <= width.into() {
            return line;
        }
    }

    let mut line = Line::default();
    for (index, occupant) in occupants.iter().enumerate() {
        let spans = occupant.entry(Detail::Name, palette);
        // The first name is shown even if it has to be cut.
        if index > 0 && line.width() + width_of(&spans) + COUNT_WIDTH > width.into() {
            line.push_span(format!(" +{}", occupants.len() - index).dim());
            break;
        }
        line.extend(spans);
    }
    line
}

impl Occupant {
    pub fn is_in_graph(&self) -> bool {
        self.slot.is_some()
    }

    fn memory_bytes(&self) -> Option<u64> {
        self.total.as_ref()?.memory_bytes
    }

    /// Its memory, or else a word that says that it has left.
    fn memory(&self) -> Option<Span<'static>> {
        let Some(total) = &self.total else { return Some("gone".dim()) };
        let bytes = total.memory_bytes?;
        Some(styled_figure(marked(Some(bytes), total.memory_is_estimate, text::bytes)))
    }

    fn draw(&self, buffer: &mut Buffer, mut row: Rect, palette: Palette) {
        if row.width >= WIDTH_FOR_LOAD {
            let area = take_right(&mut row, LOAD_WIDTH);
            if let Some(total) = &self.total {
                let load = percent_text(total.busy_percent, total.is_estimate());
                draw_right_aligned(buffer, area, styled_figure(load));
            }
        }
        if let Some(memory) = self.memory() {
            draw_right_aligned(buffer, take_right(&mut row, MEMORY_WIDTH), memory);
        }
        let mut spans = self.swatch(palette);
        spans.extend(self.full_name());
        Line::from(spans).render(row, buffer);
    }

    fn swatch(&self, palette: Palette) -> Vec<Span<'static>> {
        vec![" ".into(), self.slot.map_or("·".dim(), |slot| palette.swatch(slot))]
    }

    fn full_name(&self) -> Vec<Span<'static>> {
        let user = self.user.iter().map(|user| format!(" {user}").bold());
        user.chain([format!(" {}", self.label).into()]).collect()
    }

    /// Its part of a shared line.
    fn entry(&self, detail: Detail, palette: Palette) -> Vec<Span<'static>> {
        let mut spans = self.swatch(palette);
        match &self.user {
            _ if detail == Detail::Everything => spans.extend(self.full_name()),
            Some(user) if self.is_users_only => spans.push(format!(" {user}").bold()),
            _ => spans.push(format!(" {}", self.label).into()),
        }
        if detail != Detail::Name
            && let Some(memory) = self.memory()
        {
            spans.extend([" ".into(), memory]);
        }
        spans
    }
}
