//! A card for each device, with a graph for each engine.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, RenderDirection, Sparkline};
use unicode_width::UnicodeWidthStr;

use crate::export::{figures, text};
use crate::model::{Device, Load, Source};
use crate::tui::history::{History, Series, graphs};

const TALLEST_GRAPH: u16 = 4;
const BORDERS: u16 = 2;
const LONGEST_LABEL: usize = 14;
const GRAPH_COLOURS: [Color; 4] = [Color::Cyan, Color::Magenta, Color::Blue, Color::Yellow];

/// How the devices fit into the height that they may have.
pub struct Plan {
    /// 0: there is room for a line a device, and no graphs.
    graph_height: u16,
    pub height: u16,
}

impl Plan {
    pub fn new(devices: &[Device], room: u16) -> Self {
        let height = |graph| {
            devices.iter().map(|device| card_height(device, graph)).fold(0, u16::saturating_add)
        };
        let graph_height =
            (1..=TALLEST_GRAPH).rev().find(|&graph| height(graph) <= room).unwrap_or(0);
        Self { graph_height, height: height(graph_height).min(room) }
    }
}

fn card_height(device: &Device, graph_height: u16) -> u16 {
    let graphs = u16::try_from(device.engines.len().max(1)).unwrap_or(u16::MAX);
    let frame = BORDERS + details(device).len() as u16;
    if graph_height == 0 { 1 } else { graphs.saturating_mul(graph_height).saturating_add(frame) }
}

/// The lines of a card above its graphs.
fn details(device: &Device) -> Vec<Vec<(&'static str, String)>> {
    let instances = device.sensors.instances.iter().map(figures::instance);
    std::iter::once(figures::others(device))
        .chain(instances)
        .filter(|line| !line.is_empty())
        .collect()
}

pub fn draw(frame: &mut Frame, area: Rect, plan: &Plan, devices: &[Device], history: &History) {
    let mut y = area.y;
    for (index, device) in devices.iter().enumerate() {
        let height = card_height(device, plan.graph_height);
        let card = Rect { y, height, ..area }.intersection(area);
        y = y.saturating_add(height);
        if plan.graph_height == 0 {
            let mut line = Line::from(format!(" {index} ").bold());
            line.extend(fitted(headline(device), card.width.saturating_sub(3)));
            line.extend(title(device));
            frame.render_widget(line, card);
            continue;
        }
        let mut heading = Line::from(format!(" GPU {index}").bold());
        heading.extend(title(device));
        let block = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(Style::new().dim())
            .title_style(Style::new().not_dim())
            .title(heading)
            .title_bottom(
                Line::from(fitted(headline(device), card.width.saturating_sub(BORDERS)))
                    .right_aligned(),
            );
        let details = details(device);
        let heights = [Constraint::Length(details.len() as u16), Constraint::Fill(1)];
        let [text, graphs] = Layout::vertical(heights).areas(block.inner(card));
        for (figures, row) in details.into_iter().zip(text.rows()) {
            frame.render_widget(Line::from(fitted(figures, row.width)), row);
        }
        draw_graphs(frame, graphs, plan.graph_height, device, history);
        frame.render_widget(block, card);
    }
}

fn title(device: &Device) -> Vec<Span<'static>> {
    let name = device.name.iter().map(|name| format!(" {}", text::printable(name)).bold());
    let ids = [device.driver.as_ref(), Some(&device.id)].into_iter().flatten();
    name.chain(ids.map(|id| format!(" {}", text::printable(id)).into()))
        .chain([" ".into()])
        .collect()
}

fn headline(device: &Device) -> Vec<(&'static str, String)> {
    let first = match figures::state(device) {
        Some(state) => ("state", state.to_owned()),
        None => ("busy", load_text(device.busy_percent, device.source)),
    };
    std::iter::once(first).chain(figures::main(device)).collect()
}

/// As many figures as fit whole.
fn fitted(figures: Vec<(&str, String)>, width: u16) -> Vec<Span<'static>> {
    let mut room = usize::from(width);
    let spans = |(label, value)| {
        let spans = [format!(" {label} ").dim(), format!("{value} ").into()];
        room = room.checked_sub(spans.iter().map(Span::width).sum())?;
        Some(spans)
    };
    figures.into_iter().map_while(spans).flatten().collect()
}

fn load_text(percent: Option<f64>, source: Option<Source>) -> String {
    text::sourced(percent, source, |percent| format!("{}%", text::percent(percent)))
}

fn draw_graphs(frame: &mut Frame, area: Rect, height: u16, device: &Device, history: &History) {
    let graphs = graphs(device);
    let widest = graphs.iter().map(|(name, _)| text::printable(name).width()).max().unwrap_or(0);
    let rows = Layout::vertical(graphs.iter().map(|_| Constraint::Length(height))).split(area);
    for (((name, load), &row), &colour) in
        graphs.iter().zip(rows.iter()).zip(GRAPH_COLOURS.iter().cycle())
    {
        let widths = [
            Constraint::Length(widest.min(LONGEST_LABEL) as u16 + 1),
            Constraint::Length(8),
            Constraint::Fill(1),
        ];
        let [label, figure, graph] = Layout::horizontal(widths).areas(row);
        let base_line = |area: Rect| area.rows().next_back().unwrap_or(area);
        let Load { busy_percent, source, .. } = *load;
        frame.render_widget(format!(" {}", text::printable(name)).fg(colour), base_line(label));
        frame.render_widget(
            Line::from(format!("{} ", load_text(busy_percent, source))).right_aligned(),
            base_line(figure),
        );
        if let Some(series) = history.series(&device.id, name) {
            draw_graph(frame, graph, series, colour);
        }
    }
}

/// Newest on the right. Any load shows, idle is a dotted line, and unknown a gap.
fn draw_graph(frame: &mut Frame, area: Rect, series: &Series, colour: Color) {
    let steps = u64::from(area.height) * 8;
    let loads = || series.iter().take(area.width.into());
    let bars =
        loads().map(|load| load.map(|percent| (percent / 100.0 * steps as f64).ceil() as u64));
    let graph = Sparkline::default().data(bars).max(steps).direction(RenderDirection::RightToLeft);
    frame.render_widget(graph.fg(colour), area);
    for (x, _) in
        (area.left()..area.right()).rev().zip(loads()).filter(|(_, load)| **load == Some(0.0))
    {
        if let Some(cell) = frame.buffer_mut().cell_mut((x, area.bottom().saturating_sub(1))) {
            cell.set_symbol(".").set_style(Style::new().dim());
        }
    }
}
