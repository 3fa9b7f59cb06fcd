//! Made-up machines for the tests, and ways to press keys and to read the screen.

use std::sync::Arc;

use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Cell;

use crate::model::tests::{Bench, MS};
use crate::model::why::Analysis;
use crate::model::why::tests::{blocks, chain, play};
use crate::model::{Filter, Model, Slice};
use crate::sample::{Lineage, Sample, Sensors, Submitter};
use crate::tui::feed::TimelinePiece;
use crate::tui::{App, Update, draw};

const GIB: u64 = 1 << 30;

pub const COMPOSITOR: u32 = 812;
pub const GAME: u32 = 4242;
const THUMBNAILER: u32 = 5000;

/// Makes the update for one second of a desktop. The game gets busier with every second, and the
/// thumbnailer stops after 18 seconds.
pub fn desktop_second(bench: &mut Bench, second: u64) -> Update {
    bench.client(COMPOSITOR, "client-id: 1, memory-vram: 3200 MiB");
    bench.client(GAME, "client-id: 2, memory-vram: 180 MiB");
    bench.ring(COMPOSITOR, "gfx_0.0.0", 30, 60).jobs.waits.record(8 * MS);
    bench.ring(GAME, "gfx_0.0.0", 45 * second, 240);
    bench.ring(1, "gfx_0.0.0", 20, 0).submitter = Submitter::Unknown;
    bench.ring(1, "sdma0", 10, 5).submitter = Submitter::Kernel;
    if second < 18 {
        bench.ring(THUMBNAILER, "comp_1.0.0", 300 * (second % 2), 3);
    }
    bench.tick().into()
}

/// An app that has seen 20 seconds of the desktop. The caller can use `bench` to add more.
pub fn desktop_with(bench: &mut Bench) -> App {
    bench.sample.devices[0].name = Some("Radeon RX 7900 XTX".into());
    bench.sample.devices[0].sensors = Sensors {
        memory_used_bytes: Some(4 * GIB),
        memory_total_bytes: Some(24 * GIB),
        power_watts: Some(182.0),
        power_limit_watts: Some(339.0),
        temperature_celsius: Some(61.0),
        core_clock_mhz: Some(2371),
        ..Sensors::default()
    };
    bench.process(COMPOSITOR, "compositor").user = Some("ada".into());
    // The game's name has wide characters and an escape sequence.
    bench.process(GAME, "游戏\x1b[2J").lineage =
        Arc::new(Lineage { ancestors: vec![900, COMPOSITOR], parent_name: None });
    bench.process(THUMBNAILER, "thumbnailer").exited = true;

    let mut app = App::default();
    for second in 0..20 {
        app.update(desktop_second(bench, second));
    }
    app
}

pub fn desktop() -> App {
    desktop_with(&mut Bench::new("amdgpu"))
}

/// An app with single jobs. A video player waits for a decoder, whose job is queued behind
/// blender's.
pub fn traced() -> App {
    showing_jobs(blocks(&play(&chain()), 60).remove(0), &Filter::default())
}

/// The state after a replay of one block.
pub fn showing_jobs(block: Sample, filter: &Filter) -> App {
    let block = Arc::new(block);
    let mut analysis = Analysis::default();
    analysis.add(block.clone());
    let mut slice = Slice::new(0..block.monotonic_ns);
    slice.add(&block);
    let mut model = Model::default();
    model.update(Sample::default());
    let mut snapshot = model.update(slice.finish());
    snapshot.coverage.jobs = true;

    let mut app = App::default();
    app.update(Update {
        snapshots: vec![snapshot],
        findings: Some(Arc::new(analysis.finish())),
        pieces: Some(vec![Arc::new(TimelinePiece::new(block, filter))]),
        ..Update::default()
    });
    app
}

pub fn frame(app: &mut App, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw(frame, app)).unwrap();
    terminal.backend().clone()
}

/// The text of a frame of an ordinary size.
pub fn screen(app: &mut App) -> String {
    screen_of(app, 120, 30)
}

pub fn screen_of(app: &mut App, width: u16, height: u16) -> String {
    frame(app, width, height).to_string()
}

/// The first line of a screen that has a text, without the quotes around it.
#[track_caller]
pub fn line_with(screen: &str, text: &str) -> String {
    let Some(line) = screen.lines().find(|line| line.contains(text)) else {
        panic!("no {text:?} in\n{screen}");
    };
    line.trim_matches('"').to_owned()
}

/// The cell in which a text first begins.
#[track_caller]
pub fn cell_at<'a>(frame: &'a TestBackend, text: &str) -> &'a Cell {
    let cells = &frame.buffer().content;
    let spells_it =
        |run: &&[Cell]| run.iter().flat_map(|cell| cell.symbol().chars()).eq(text.chars());
    let Some(run) = cells.windows(text.chars().count()).find(spells_it) else {
        panic!("no {text:?} in\n{frame}");
    };
    &run[0]
}

/// Presses keys. Each word is the name of a key, such as `Enter` or `F9`. Any other word is typed
/// letter by letter.
pub fn press(mut app: App, words: &str) -> App {
    for key in words.split_whitespace().flat_map(keys_of) {
        // Some keys depend on what the previous frame showed.
        screen(&mut app);
        if let Some(action) = app.action(&Event::Key(key.into())) {
            app.apply(action);
        }
    }
    app
}

fn keys_of(word: &str) -> Vec<KeyCode> {
    if let Some(Ok(number)) = word.strip_prefix('F').map(str::parse) {
        return vec![KeyCode::F(number)];
    }
    match word {
        "Enter" => vec![KeyCode::Enter],
        "End" => vec![KeyCode::End],
        "Up" => vec![KeyCode::Up],
        "Left" => vec![KeyCode::Left],
        "Right" => vec![KeyCode::Right],
        "Esc" => vec![KeyCode::Esc],
        _ => word.chars().map(KeyCode::Char).collect(),
    }
}

/// Clicks on a text in the last line that has it.
pub fn click(app: &mut App, text: &str) {
    let screen = screen(app);
    let matching_lines = (0..).zip(screen.lines()).filter(|(_, line)| line.contains(text));
    let (row, line) = matching_lines.last().unwrap();
    let (before, _) = line.split_once(text).unwrap();
    let click = MouseEvent {
        kind: MouseEventKind::Down(MouseButton::Left),
        column: before.chars().count() as u16,
        row,
        modifiers: KeyModifiers::NONE,
    };
    app.apply(app.action(&Event::Mouse(click)).unwrap());
}

/// Each row of the table as its branch of the tree and the first four characters of its name.
pub fn row_names(app: &App) -> Vec<String> {
    let mut names = Vec::new();
    for row in &app.rows.list {
        let name = app.rows.process(row).name.as_deref().unwrap();
        let start: String = name.chars().take(4).collect();
        names.push(format!("{}{start}", row.branch));
    }
    names
}
