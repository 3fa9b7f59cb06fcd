//! Draws the end of the demo recording as SVG.
//!
//! usage: picture [COLUMNS ROWS [KEYS [light]]]

use std::fmt::Write;
use std::sync::mpsc::channel;
use std::time::Duration;

use crossterm::event::{Event, KeyCode};
use otop::playback::{DEMO, Reader, Recording};
use otop::tui::{App, Control, draw, feed};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier};

const CELL: (u16, u16) = (9, 18);
const LEVELS: &str = "▁▂▃▄▅▆▇█";

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let argument = |at: usize, default: &str| arguments.get(at).cloned().unwrap_or(default.into());
    let mut terminal =
        Terminal::new(TestBackend::new(argument(0, "124").parse()?, argument(1, "34").parse()?))?;
    let (keys, (controls, requests), mut app) = (argument(2, ""), channel(), App::default());
    let mut keys =
        keys.chars().map(|key| if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) });
    controls.send(Control::Speed(1024.0))?;
    let reader = Reader::new(Recording::from_bytes(DEMO)?);
    feed::play(
        reader,
        Duration::from_secs(1),
        "DEMO of a test GPU".into(),
        Default::default(),
        &requests,
        |update| {
            let is_over = update.playback.as_ref().is_some_and(|playback| playback.paused);
            let is_fast = update.playback.as_ref().is_some_and(|playback| playback.speed > 1.0);
            app.update(update);
            if is_over && is_fast {
                return controls.send(Control::Speed(1.0 / 1024.0)).is_ok();
            }
            // A key that needs something of the feed is followed by another update.
            if !is_over {
                return true;
            }
            loop {
                let _ = terminal.draw(|frame| draw(frame, &mut app));
                let Some(key) = keys.next() else { return false };
                app.action(&Event::Key(key.into()))
                    .into_iter()
                    .for_each(|action| app.apply(action));
                if app
                    .take_controls()
                    .into_iter()
                    .filter_map(|control| controls.send(control).ok())
                    .count()
                    > 0
                {
                    return true;
                }
            }
        },
    );
    let colours =
        if argument(3, "") == "light" { ("#222222", "#ffffff") } else { ("#dcdfe4", "#14161b") };
    print!("{}", svg(terminal.backend().buffer(), colours)?);
    Ok(())
}

/// xterm's cube and greys.
fn rgb(colour: Color, default: &str) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    match colour {
        Color::Indexed(index @ 16..232) => format!(
            "#{:02x}{:02x}{:02x}",
            level((index - 16) / 36),
            level((index - 16) / 6 % 6),
            level((index - 16) % 6)
        ),
        Color::Indexed(index @ 232..) => format!("#{0:02x}{0:02x}{0:02x}", 8 + 10 * (index - 232)),
        _ => default.into(),
    }
}

fn svg(buffer: &Buffer, (ink, paper): (&str, &str)) -> Result<String, std::fmt::Error> {
    let (width, height) = (buffer.area.width * CELL.0 + 16, buffer.area.height * CELL.1 + 16);
    let (mut shapes, mut texts) =
        (std::collections::BTreeMap::<(bool, String), String>::new(), String::new());
    for (row, cells) in (0..).zip(buffer.content.chunks(buffer.area.width.into())) {
        let (mut x, y) = (8, 8 + row * CELL.1);
        for run in cells.chunk_by(|a, b| a.style() == b.style()) {
            let has = |modifier| run[0].modifier.contains(modifier);
            let (fg, bg) = (rgb(run[0].fg, ink), rgb(run[0].bg, paper));
            let (fg, bg) = if has(Modifier::REVERSED) { (bg, fg) } else { (fg, bg) };
            let mut bar = |in_front, colour: &String, x: u16, cells: usize, tall: u16| {
                let wide = cells as u16 * CELL.0;
                write!(
                    shapes.entry((in_front, colour.clone())).or_default(),
                    "M{x} {}h{wide}v-{tall}h-{wide}z",
                    y + CELL.1
                )
            };
            if bg != paper {
                bar(false, &bg, x, run.len(), CELL.1)?;
            }
            if has(Modifier::UNDERLINED) {
                bar(true, &fg, x, run.len(), 1)?;
            }
            let looks = [
                (Modifier::BOLD, " font-weight='bold'"),
                (Modifier::ITALIC, " font-style='italic'"),
                (Modifier::DIM, " opacity='.55'"),
            ];
            let (mut letters, look) = (
                String::new(),
                looks
                    .iter()
                    .filter(|(modifier, _)| has(*modifier))
                    .map(|(_, look)| *look)
                    .collect::<String>(),
            );
            for cell in run {
                match (LEVELS.find(cell.symbol()), cell.symbol()) {
                    (Some(at), _) => bar(true, &fg, x, 1, (at as u16 / 3 + 1) * CELL.1 / 8)?,
                    (_, " ") => {}
                    (_, symbol) => write!(
                        letters,
                        "<tspan x='{x}'>{}</tspan>",
                        symbol.replace('&', "&amp;").replace('<', "&lt;")
                    )?,
                }
                x += CELL.0;
            }
            if !letters.is_empty() {
                writeln!(texts, "<text y='{}' fill='{fg}'{look}>{letters}</text>", y + 14)?;
            }
        }
    }
    let shapes: String = shapes
        .iter()
        .map(|((_, colour), path)| format!("<path fill='{colour}' d='{path}'/>\n"))
        .collect();
    Ok(format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' font-family='DejaVu Sans Mono,Menlo,monospace' font-size='15'>\n\
         <rect width='100%' height='100%' rx='8' fill='{paper}'/>\n{shapes}{texts}</svg>\n"
    ))
}
