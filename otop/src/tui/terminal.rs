//! Taking the terminal over, and giving it back however otop ends.

use std::io::{self, Write, stdout};
use std::mem::ManuallyDrop;

use crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::DefaultTerminal;
use ratatui::backend::CrosstermBackend;

/// Buttons and the wheel only: crossterm's own would report every movement.
const MOUSE_ON: &[u8] = b"\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &[u8] = b"\x1b[?1006l\x1b[?1000l";

pub struct Screen {
    /// Dropping it after a hang-up would panic, in complaining to a terminal that has gone.
    pub terminal: ManuallyDrop<DefaultTerminal>,
    mouse: bool,
}

fn restore() {
    let _ = disable_raw_mode();
    let _ = stdout().write_all(MOUSE_OFF);
    let _ = crossterm::execute!(stdout(), LeaveAlternateScreen, crossterm::cursor::Show);
}

impl Screen {
    pub fn enter(mouse: bool) -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            // Another thread's panic would leave this one drawing on the shell's screen.
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(101) }
        }));
        let terminal = ManuallyDrop::new(DefaultTerminal::new(CrosstermBackend::new(stdout()))?);
        let mut screen = Self { terminal, mouse };
        screen.reclaim()?;
        Ok(screen)
    }

    /// Also when someone else has had the terminal meanwhile.
    pub fn reclaim(&mut self) -> io::Result<()> {
        disable_raw_mode().and_then(|()| enable_raw_mode())?;
        stdout().write_all(if self.mouse { MOUSE_ON } else { MOUSE_OFF })?;
        crossterm::execute!(stdout(), EnterAlternateScreen)?;
        // `clear` would ask the terminal for its cursor, and race the key reader for the answer.
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    pub fn set_mouse(&mut self, mouse: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.mouse, mouse) == mouse { Ok(()) } else { self.reclaim() }
    }

    /// Raw mode turns Ctrl-Z into a key, so otop stops itself.
    pub fn suspend(&mut self) -> io::Result<()> {
        restore();
        // SAFETY: the handler is set aside for one signal, and put back as it was.
        unsafe {
            let (default, mut own): (libc::sigaction, libc::sigaction) =
                (std::mem::zeroed(), std::mem::zeroed());
            libc::sigaction(libc::SIGTSTP, &raw const default, &raw mut own);
            libc::raise(libc::SIGTSTP);
            libc::sigaction(libc::SIGTSTP, &raw const own, std::ptr::null_mut());
        }
        self.reclaim()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}
