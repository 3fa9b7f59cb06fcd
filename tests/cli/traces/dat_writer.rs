//! Writes small files in version 6 of trace-cmd's format, after `trace-cmd.dat.v6(5)`. The events
//! have the layouts that the kernel's format files give them.

const PAGE_SIZE: usize = 4096;
const RB_MISSED_EVENTS: u64 = 1 << 31;
const RB_MISSED_STORED: u64 = 1 << 30;
const OPTION_CPUSTAT: u16 = 2;
const OPTION_BUFFER: u16 = 3;
const OPTION_TRACECLOCK: u16 = 4;

pub const REQUEST_ADD: u16 = 1;
pub const REQUEST_RETIRE: u16 = 2;
const WAKING: u16 = 3;

/// An event's bytes.
pub type Event = Vec<u8>;

/// An event on the first video engine of `card0`.
pub fn request(kind: u16, tid: u32, seqno: u32) -> Event {
    let mut event = common_fields(kind, tid);
    // These are `dev` with its padding, `ctx`, `class`, `instance`, `seqno` and `tail`.
    event.extend(0u64.to_le_bytes());
    event.extend(21u64.to_le_bytes());
    event.extend(2u16.to_le_bytes());
    event.extend(0u16.to_le_bytes());
    event.extend(seqno.to_le_bytes());
    event.extend(0u32.to_le_bytes());
    event
}

pub fn waking(name: &str, tid: u32) -> Event {
    let mut event = common_fields(WAKING, 0);
    event.extend(name.as_bytes());
    event.resize(24, 0);
    event.extend(tid.to_le_bytes());
    event
}

fn common_fields(kind: u16, tid: u32) -> Event {
    [&kind.to_le_bytes()[..], &[0, 0], &tid.to_le_bytes()].concat()
}

/// A page with one event, before which `lost` events were lost.
pub fn page(time_ns: u64, event: &Event, lost: u64) -> Vec<u8> {
    let flags = if lost > 0 { RB_MISSED_EVENTS | RB_MISSED_STORED } else { 0 };
    let mut page = time_ns.to_le_bytes().to_vec();
    page.extend(((4 + event.len() as u64) | flags).to_le_bytes());
    page.extend((event.len() as u32 / 4).to_le_bytes());
    page.extend(event);
    page.extend(lost.to_le_bytes());
    page.resize(PAGE_SIZE, 0);
    page
}

pub struct Instance {
    /// The main instance comes first, and has the empty name.
    pub name: &'static str,
    pub clock: &'static str,
    /// The pages of each of the two CPUs.
    pub cpus: [Vec<u8>; 2],
}

pub fn file(instances: &[Instance], statistics: &str) -> Vec<u8> {
    let mut bytes = metadata();
    bytes.extend(b"options  \0");
    add_option(&mut bytes, OPTION_CPUSTAT, format!("{statistics}\0").as_bytes());
    add_option(&mut bytes, OPTION_TRACECLOCK, b"");
    let mut offset_places = Vec::new();
    for instance in &instances[1..] {
        let option = [&[0; 8], instance.name.as_bytes(), b"\0"].concat();
        add_option(&mut bytes, OPTION_BUFFER, &option);
        offset_places.push(bytes.len() - option.len());
    }
    bytes.extend(0u16.to_le_bytes());

    add_buffers(&mut bytes, &instances[0]);
    for (instance, place) in instances[1..].iter().zip(offset_places) {
        let offset = bytes.len() as u64;
        bytes[place..place + 8].copy_from_slice(&offset.to_le_bytes());
        add_buffers(&mut bytes, instance);
    }
    bytes
}

fn add_buffers(bytes: &mut Vec<u8>, instance: &Instance) {
    let data_offset = bytes.len().next_multiple_of(PAGE_SIZE) + PAGE_SIZE;
    bytes.extend(b"flyrecord\0");
    let mut offset = data_offset;
    for pages in &instance.cpus {
        bytes.extend((offset as u64).to_le_bytes());
        bytes.extend((pages.len() as u64).to_le_bytes());
        offset += pages.len();
    }
    add_sized(bytes, &format!("[{}]", instance.clock));
    bytes.resize(data_offset, 0);
    bytes.extend(instance.cpus.concat());
}

/// Everything up to the number of CPUs.
fn metadata() -> Vec<u8> {
    let mut bytes = b"\x17\x08Dtracing6\0\0\x08".to_vec();
    bytes.extend((PAGE_SIZE as u32).to_le_bytes());
    bytes.extend(b"header_page\0");
    let page = [("u64 timestamp", 0, 8), ("local_t commit", 8, 8), ("int overwrite", 8, 1)];
    add_sized(&mut bytes, &(layout(&page) + &layout(&[("char data", 16, 4080)])));
    bytes.extend(b"header_event\0");
    add_sized(&mut bytes, "# compressed entry header\n");

    let request = layout(&[
        ("u32 dev", 8, 4),
        ("u64 ctx", 16, 8),
        ("u16 class", 24, 2),
        ("u16 instance", 26, 2),
        ("u32 seqno", 28, 4),
        ("u32 tail", 32, 4),
    ]);
    let print = r#""dev=%u, engine=%u:%u, ctx=%llu, seqno=%u", REC->dev, REC->class, REC->instance, REC->ctx, REC->seqno"#;
    let waking = layout(&[("char comm[16]", 8, 16), ("pid_t pid", 24, 4)]);
    // There are no formats of ftrace's own, and two systems.
    bytes.extend(0u32.to_le_bytes());
    bytes.extend(2u32.to_le_bytes());
    bytes.extend(b"i915\0\x02\0\0\0");
    add_sized(&mut bytes, &format_file("i915_request_add", REQUEST_ADD, &request, print));
    add_sized(&mut bytes, &format_file("i915_request_retire", REQUEST_RETIRE, &request, print));
    bytes.extend(b"sched\0\x01\0\0\0");
    let print = r#""comm=%s pid=%d", REC->comm, REC->pid"#;
    add_sized(&mut bytes, &format_file("sched_waking", WAKING, &waking, print));

    // The kernel's symbols and printk's formats are empty.
    bytes.extend([0; 8]);
    add_sized(&mut bytes, "42 long-named:cs0\n");
    bytes.extend(2u32.to_le_bytes());
    bytes
}

fn format_file(name: &str, id: u16, fields: &str, print: &str) -> String {
    let common = layout(&[
        ("unsigned short common_type", 0, 2),
        ("unsigned char common_flags", 2, 1),
        ("unsigned char common_preempt_count", 3, 1),
        ("int common_pid", 4, 4),
    ]);
    format!("name: {name}\nID: {id}\nformat:\n{common}\n{fields}\nprint fmt: {print}\n")
}

/// Each field is given by its declaration, its offset and its size.
fn layout(fields: &[(&str, u32, u32)]) -> String {
    let mut text = String::new();
    for (declaration, offset, size) in fields {
        text += &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:0;\n");
    }
    text
}

fn add_sized(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend((text.len() as u64).to_le_bytes());
    bytes.extend(text.as_bytes());
}

fn add_option(bytes: &mut Vec<u8>, id: u16, content: &[u8]) {
    bytes.extend(id.to_le_bytes());
    bytes.extend((content.len() as u32).to_le_bytes());
    bytes.extend(content);
}
