//! The terminal interface, for the live machine and for recordings alike.
//!
//! A `feed` makes [`Update`]s on a thread of its own, `app` holds what they and
//! the keys have led to, and `view` draws that.

mod app;
pub mod feed;
mod settings;
mod terminal;
#[cfg(test)]
mod tests;
mod view;

use std::io;

use app::Action;
pub use app::App;
use crossterm::event::{Event, EventStream};
pub use feed::{Control, Playback, Update};
use futures_util::StreamExt;
pub use settings::Settings;
use terminal::Screen;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::Receiver;
pub use view::draw;

/// Takes over the terminal until the user quits or the updates end. `obey` does
/// what the user asks of the world outside, and may have something to say of it.
pub async fn run(
    mut app: App,
    mut updates: Receiver<Update>,
    obey: impl Fn(Control) -> Option<String>,
) -> io::Result<()> {
    let numbers =
        [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT, libc::SIGTSTP, libc::SIGCONT];
    let [terminate, interrupt, hang_up, quit, stop, resume] =
        numbers.map(|number| signal(SignalKind::from_raw(number)));
    let (mut terminate, mut interrupt, mut hang_up, mut quit, mut stop, mut resume) =
        (terminate?, interrupt?, hang_up?, quit?, stop?, resume?);
    let (mut screen, mut events) = (Screen::enter(app.settings.mouse)?, EventStream::new());
    loop {
        for control in app.take_controls() {
            app.message = obey(control).or(app.message.take());
        }
        screen.set_mouse(app.settings.mouse)?;
        screen.terminal.draw(|frame| draw(frame, &mut app))?;
        let action = loop {
            break tokio::select! {
                biased;
                _ = terminate.recv() => Action::Quit,
                _ = interrupt.recv() => Action::Quit,
                _ = hang_up.recv() => Action::Quit,
                _ = quit.recv() => Action::Quit,
                _ = stop.recv() => Action::Suspend,
                _ = resume.recv() => Action::Redraw,
                event = events.next() => match event.transpose()? {
                    Some(Event::Resize(..)) => Action::Nothing,
                    Some(event) => match app.action(&event) {
                        Some(action) => action,
                        None => continue,
                    },
                    None => Action::Quit,
                },
                update = updates.recv() => match update {
                    Some(update) => {
                        app.update(update);
                        Action::Nothing
                    }
                    None => return Err(io::Error::other("sampling stopped")),
                },
            };
        };
        match action {
            Action::Quit => return Ok(()),
            Action::Suspend => screen.suspend()?,
            Action::Redraw => screen.reclaim()?,
            action => app.apply(action),
        }
    }
}
