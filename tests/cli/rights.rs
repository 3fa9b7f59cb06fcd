//! otop with privileges that are not its user's own: under sudo, and with capabilities.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use crate::record::FIXTURE;
use crate::tree::{OTOP, Tree};

/// The user `nobody`, who has an account everywhere.
const USER: u32 = 65_534;
const SECRET: &str = "root's secret";
const DENIED: &str = "Permission denied";

#[derive(Clone, Copy, Debug)]
enum Way {
    Sudo,
    Pkexec,
    Doas,
    Setcap,
    Setuid,
}

const WAYS: [Way; 5] = [Way::Sudo, Way::Pkexec, Way::Doas, Way::Setcap, Way::Setuid];

/// A made-up machine with the user's folder `home`, and root's folder `vault`, which `home/link`
/// leads to. The vault holds `secret`, a recording, and a folder that anyone could write to.
struct Place {
    tree: Tree,
}

impl Place {
    fn new(test: &str) -> Option<Self> {
        if !rustix::process::geteuid().is_root() {
            let _ = writeln!(std::io::stderr(), "SKIPPED {test}: it needs root");
            return None;
        }
        let tree = Tree::desktop();
        tree.write("vault/secret", SECRET);
        tree.write("vault/open/.keep", "");
        fs::copy(FIXTURE, tree.path("vault/run.otop")).unwrap();
        fs::copy(FIXTURE, tree.path("public.otop")).unwrap();
        tree.link("home/link", tree.path("vault"));
        chown(tree.path("home"), Some(USER), Some(USER)).unwrap();
        for (name, mode) in [("", 0o755), ("vault", 0o700), ("vault/open", 0o777)] {
            fs::set_permissions(tree.path(name), Permissions::from_mode(mode)).unwrap();
        }
        // Another process copies, so that no fork of this one holds a copy open for writing.
        let install = r#"install "$0" capable && install -m 4755 "$0" setuid &&
            /sbin/setcap cap_sys_ptrace,cap_dac_read_search=ep capable"#;
        let mut shell = Command::new("sh");
        assert!(
            shell
                .args(["-c", install, OTOP])
                .current_dir(tree.path(""))
                .status()
                .unwrap()
                .success()
        );
        Some(Self { tree })
    }

    fn command(&self, way: Way, arguments: &str) -> Command {
        let mut command = match way {
            Way::Setcap => Command::new(self.tree.path("capable")),
            Way::Setuid => Command::new(self.tree.path("setuid")),
            Way::Sudo | Way::Pkexec | Way::Doas => Command::new(OTOP),
        };
        command.env_clear().env("PATH", "/usr/bin:/bin").current_dir(self.tree.path(""));
        match way {
            Way::Sudo => command.env("SUDO_UID", "65534").env("SUDO_GID", "65534"),
            Way::Pkexec => command.env("PKEXEC_UID", "65534"),
            Way::Doas => command.env("DOAS_USER", "nobody"),
            // Here the user is free to lie about who they are.
            Way::Setcap | Way::Setuid => command.uid(USER).gid(USER).env("SUDO_UID", "0"),
        };
        command.args(["--no-ebpf", "--no-nvml"]).args(arguments.split_whitespace());
        command
    }

    fn run(&self, way: Way, arguments: &str) -> Output {
        self.command(way, arguments).output().unwrap()
    }

    #[track_caller]
    fn stdout(&self, way: Way, arguments: &str) -> String {
        let output = self.run(way, arguments);
        assert!(output.status.success(), "{way:?} {arguments}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn assert_denied(&self, way: Way, arguments: &str) {
        let output = self.run(way, arguments);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(DENIED), "{way:?} {arguments}: {said}");
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_link_in_a_copied_tree_does_not_lead_to_roots_files() {
    let Some(place) = Place::new("links in trees") else { return };
    let tree = &place.tree;
    tree.link("proc/42/cmdline", tree.path("vault/secret"));
    tree.write("vault/number", "7654321\n");
    tree.link("sys/class/drm/card0/device/mem_info_vram_total", tree.path("vault/number"));
    let as_root = tree.run("list --format json").0;
    assert!(as_root.contains(SECRET) && as_root.contains("7654321"), "{as_root}");

    for way in WAYS {
        for trees in [
            "--procfs proc --sysfs sys",
            "--procfs proc",
            "--sysfs sys",
            "--procfs /proc --sysfs sys",
        ] {
            let listed = place.stdout(way, &format!("list --format json --interval 20ms {trees}"));
            assert!(listed.contains("0000:03:00.0"), "{way:?} {trees}: {listed}");
            assert!(!listed.contains(SECRET) && !listed.contains("7654321"), "{way:?}: {listed}");
        }
        place.assert_denied(way, "list --procfs vault/open");
    }
}

#[test]
fn only_a_copy_of_sysfs_costs_the_privileges() {
    let Some(place) = Place::new("mounted trees") else { return };
    place.tree.link("home/sys", "/sys");
    for (folder, loses_them) in
        [("/sys", false), ("home/sys", false), ("/sys/class", true), ("sys", true)]
    {
        for way in WAYS {
            let output = place.run(way, &format!("list --interval 20ms --sysfs {folder}"));
            let said = String::from_utf8_lossy(&output.stderr);
            assert_eq!(
                said.contains("your own rights only"),
                loses_them,
                "{way:?} {folder}: {said}"
            );
        }
    }
}

#[test]
fn roots_files_are_not_read() {
    let Some(place) = Place::new("reading") else { return };
    for way in WAYS {
        assert!(place.stdout(way, "list --from public.otop").contains("gfx"));
        let said = place.run(way, "list --from vault/run.otop").stderr;
        assert!(String::from_utf8_lossy(&said).contains("with your own rights"), "{way:?}");
        for arguments in [
            "list --from vault/run.otop",
            "list --from home/link/run.otop",
            "list --from vault",
            "list --from /proc/1/environ",
            "why --from vault/run.otop",
            "export vault/run.otop -o -",
            "replay vault/run.otop",
            "vault/run.otop",
            "stat --pid 1 --duration 10ms --log vault/run.otop",
            "replay --demo --config vault/secret",
        ] {
            place.assert_denied(way, arguments);
        }
    }
}

#[test]
fn roots_folders_are_not_written() {
    let Some(place) = Place::new("writing") else { return };
    for way in WAYS {
        for arguments in [
            "export public.otop --force -o home/link/secret",
            "export public.otop -o home/link/open/new",
            "record --duration 20ms -o home/link/new",
            "record --duration 20ms --force -o home/link/secret",
            "record --duration 20ms --max-size 1M -o home/link/open/",
            "record --duration 20ms --max-size 1M -o home/link/open/new",
            "stat --force -o home/link/secret -- true",
            "man-pages home/link",
        ] {
            place.assert_denied(way, arguments);
        }
        let into_link = place.run(way, "record --duration 20ms --max-size 1M -o home/link/");
        assert_eq!(into_link.status.code(), Some(1), "{way:?}: {into_link:?}");
    }
    assert_eq!(names_in(&place.tree.path("vault")), ["open", "run.otop", "secret"]);
    assert_eq!(names_in(&place.tree.path("vault/open")), [".keep"]);
    assert_eq!(fs::read_to_string(place.tree.path("vault/secret")).unwrap(), SECRET);
}

#[test]
fn what_otop_writes_is_the_users() {
    let Some(place) = Place::new("owners") else { return };
    for way in WAYS {
        for (command, name) in [
            ("export public.otop -o PATH", "export"),
            ("record --duration 20ms -o PATH", "file"),
            ("record --duration 20ms --max-size 1M -o PATH", "folder"),
            ("stat -o PATH -- true", "report"),
        ] {
            let path = format!("home/{way:?}-{name}");
            place.stdout(way, &command.replace("PATH", &path));
            let written = place.tree.path(&path).metadata().unwrap();
            assert_eq!([written.uid(), written.gid()], [USER, USER], "{path}");
            assert_eq!(written.mode() & 0o077, 0, "{path}");
        }
    }
}

#[test]
fn a_command_is_found_and_run_with_the_users_rights_alone() {
    let Some(place) = Place::new("commands") else { return };
    place.tree.link("vault/program", "/bin/true");
    for way in WAYS {
        for trees in ["", "--procfs proc"] {
            let status = place.stdout(way, &format!("stat {trees} -- cat /proc/self/status"));
            for line in [
                "Uid:\t65534\t65534\t65534\t65534",
                "Gid:\t65534\t65534\t65534\t65534",
                "CapPrm:\t0000000000000000",
            ] {
                assert!(status.contains(line), "{way:?} {trees}: {status}");
            }
            place.assert_denied(way, &format!("stat {trees} -- vault/program"));
        }
    }
}

/// A mount namespace gives the test a `/var/lib` of its own.
#[test]
fn sudo_alone_reads_the_services_recording() {
    let Some(place) = Place::new("the service's folder") else { return };
    if !Command::new("unshare").args(["--mount", "true"]).status().unwrap().success() {
        let _ = writeln!(std::io::stderr(), "SKIPPED the service's folder: it needs to mount");
        return;
    }
    let tree = &place.tree;
    fs::create_dir(tree.path("lib")).unwrap();
    tree.run(&format!(
        "record --duration 100ms --max-size 1M -o {}",
        tree.path("lib/otop").display()
    ));
    let segment = format!("/var/lib/otop/{}", names_in(&tree.path("lib/otop"))[0]);
    tree.link("lib/otop/link", tree.path("vault/run.otop"));
    let succeeds = |user: &str, program: &str, arguments: &str| {
        let script = format!("mount --bind lib /var/lib && {user} {program} {arguments}");
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "sh", "-c", &script]).current_dir(tree.path(""));
        unshare.output().unwrap().status.success()
    };
    let with_sudo = |arguments: &str| succeeds("SUDO_UID=65534 SUDO_GID=65534", OTOP, arguments);
    let with_setcap = |arguments: &str| {
        succeeds("setpriv --reuid 65534 --regid 65534 --clear-groups", "./capable", arguments)
    };

    assert!(with_sudo("list --from /var/lib/otop/"));
    assert!(with_sudo(&format!("list --from {segment}")));
    assert!(with_sudo("export /var/lib/otop -o home/jobs.csv"));
    assert!(with_sudo("why --from public.otop --against /var/lib/otop"));
    assert!(!with_sudo("why --from /var/lib/otop --against vault/run.otop"));
    assert!(!with_sudo("export /var/lib/otop -o home/link/jobs.csv"));
    assert!(!with_sudo("list --from /var/lib/otop/link"));
    assert!(!with_sudo(&format!(
        "list --from /var/lib/otop/../../..{}",
        tree.path("vault/run.otop").display()
    )));
    assert!(!with_sudo("record --duration 20ms --max-size 1M -o /var/lib/otop"));
    assert!(with_setcap("list --from public.otop"));
    assert!(!with_setcap("list --from /var/lib/otop"));
}
