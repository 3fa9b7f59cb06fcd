//! The terminal interface: snapshots and keys in, frames out.

mod app;
mod history;
mod keys;
mod replay;
#[cfg(test)]
mod tests;
mod view;

use std::io;
use std::sync::mpsc::Sender;

use crossterm::event::{Event, EventStream, KeyEventKind};
use futures_util::{Stream, StreamExt};
use ratatui::DefaultTerminal;
use rustix::process::{Signal, getpid, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use app::App;
use keys::Action;
pub use replay::{Control, Playback, Position, Update};

/// Takes over the terminal until the user quits or the updates end.
/// A replay is steered through `controls`.
pub async fn run(
    updates: impl Stream<Item = Update>,
    controls: Option<Sender<Control>>,
) -> io::Result<()> {
    // This also has a panic restore the terminal.
    let mut terminal = ratatui::try_init()?;
    let result = show(&mut terminal, updates, controls).await;
    // After a hang-up there is no terminal to restore, or to complain to.
    if terminal.show_cursor().and_then(|()| ratatui::try_restore()).is_err() {
        std::mem::forget(terminal);
    }
    result
}

async fn show(
    terminal: &mut DefaultTerminal,
    updates: impl Stream<Item = Update>,
    controls: Option<Sender<Control>>,
) -> io::Result<()> {
    let mut updates = std::pin::pin!(updates);
    let mut events = EventStream::new();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut app = App::default();
    loop {
        terminal.draw(|frame| view::draw(frame, &mut app))?;
        let action = tokio::select! {
            update = updates.next() => {
                let Some(update) = update else { return Ok(()) };
                app.update(update);
                None
            }
            event = events.next() => match event.transpose()? {
                Some(Event::Key(key)) if key.kind != KeyEventKind::Release => app.action(key),
                Some(_) => None,
                None => Some(Action::Quit),
            },
            _ = terminate.recv() => Some(Action::Quit),
            _ = interrupt.recv() => Some(Action::Quit),
            _ = hang_up.recv() => Some(Action::Quit),
        };
        match action {
            Some(Action::Quit) => return Ok(()),
            Some(Action::Suspend) => suspend(terminal)?,
            Some(Action::Redraw) => redraw(terminal)?,
            Some(Action::Control(control)) => {
                _ = controls.as_ref().map(|player| player.send(control))
            }
            Some(Action::Change(change)) => app.apply(change),
            None => {}
        }
    }
}

/// Raw mode turns Ctrl-Z into a key, so otop stops itself.
fn suspend(terminal: &mut DefaultTerminal) -> io::Result<()> {
    terminal.show_cursor()?;
    ratatui::try_restore()?;
    kill_process(getpid(), Signal::TSTP)?;
    crossterm::terminal::enable_raw_mode()?;
    crossterm::execute!(io::stdout(), crossterm::terminal::EnterAlternateScreen)?;
    redraw(terminal)
}

/// `clear` would ask the terminal for its cursor, and race the key reader for the answer.
fn redraw(terminal: &mut DefaultTerminal) -> io::Result<()> {
    let size = terminal.size()?;
    terminal.resize(size.into())
}
