//! Takes the terminal over, and restores it no matter how otop ends.

use std::io::{self, Write, stdout};
use std::mem::{self, ManuallyDrop};
use std::{panic, ptr};

use crossterm::cursor;
use crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::DefaultTerminal;
use ratatui::backend::CrosstermBackend;

/// Asks the terminal to report the mouse's buttons and wheel. crossterm's own command would make it
/// report every movement too.
const MOUSE_ON: &[u8] = b"\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &[u8] = b"\x1b[?1006l\x1b[?1000l";
/// The exit status of any Rust program that panics.
const PANIC_STATUS: i32 = 101;

/// The terminal in raw mode, on its alternate screen. Dropping this restores the terminal.
pub struct Screen {
    /// The terminal is never dropped. After a hang-up, ratatui's destructor would fail to show the
    /// cursor. It would then try to print that error to the closed terminal, and panic.
    pub terminal: ManuallyDrop<DefaultTerminal>,
    uses_mouse: bool,
}

impl Screen {
    pub fn enter(uses_mouse: bool) -> io::Result<Self> {
        restore_on_panic();
        let terminal = DefaultTerminal::new(CrosstermBackend::new(stdout()))?;
        let mut screen = Self { terminal: ManuallyDrop::new(terminal), uses_mouse };
        screen.reclaim()?;
        Ok(screen)
    }

    /// Sets the terminal up from scratch, since another program may have used it meanwhile.
    pub fn reclaim(&mut self) -> io::Result<()> {
        // crossterm does nothing if it believes that raw mode is on already.
        disable_raw_mode()?;
        enable_raw_mode()?;
        stdout().write_all(if self.uses_mouse { MOUSE_ON } else { MOUSE_OFF })?;
        crossterm::execute!(stdout(), EnterAlternateScreen)?;
        // Resizing is used here to clear the screen. `clear` would ask the terminal where its
        // cursor is, and the key reader could take the answer first.
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    pub fn set_mouse(&mut self, uses_mouse: bool) -> io::Result<()> {
        if self.uses_mouse == uses_mouse {
            return Ok(());
        }
        self.uses_mouse = uses_mouse;
        self.reclaim()
    }

    /// Stops otop until the shell resumes it. Raw mode turns Ctrl-Z into an ordinary key,
    /// so otop has to do this itself.
    pub fn suspend(&mut self) -> io::Result<()> {
        restore();
        // SAFETY: a zeroed `sigaction` is valid and means the default action. otop's handler
        // is set aside for one signal, and put back as it was.
        unsafe {
            let default_action: libc::sigaction = mem::zeroed();
            let mut own_action: libc::sigaction = mem::zeroed();
            libc::sigaction(libc::SIGTSTP, &raw const default_action, &raw mut own_action);
            libc::raise(libc::SIGTSTP);
            libc::sigaction(libc::SIGTSTP, &raw const own_action, ptr::null_mut());
        }
        self.reclaim()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// Puts the terminal back as the shell expects it. Errors are ignored, because the terminal may
/// have closed.
fn restore() {
    let _ = disable_raw_mode();
    let _ = stdout().write_all(MOUSE_OFF);
    let _ = crossterm::execute!(stdout(), LeaveAlternateScreen, cursor::Show);
}

fn restore_on_panic() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        restore();
        previous_hook(panic);
        // Exit at once. After a panic in another thread, the main thread would otherwise go on
        // drawing over the shell's screen.
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(PANIC_STATUS) }
    }));
}
