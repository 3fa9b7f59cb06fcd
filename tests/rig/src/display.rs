//! The least that a compositor does, through DRM's own ioctls. The structs are those of the
//! kernel's `drm_mode.h`, up to the last field that is used: DRM fills the rest with zeros.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, BorrowedFd};

use anyhow::{Context, Result};

use crate::gpu::drm_ioctl;

/// The flags of a commit.
pub const WITH_EVENT: u32 = 0x1;
pub const NONBLOCK: u32 = 0x200;

const SET_CLIENT_CAP: u64 = 0x0d;
const WAIT_VBLANK: u64 = 0x3a;
const GET_RESOURCES: u64 = 0xa0;
const SET_CRTC: u64 = 0xa2;
const GET_CONNECTOR: u64 = 0xa7;
const GET_PROPERTY: u64 = 0xaa;
const ADD_FRAMEBUFFER: u64 = 0xae;
const CREATE_DUMB: u64 = 0xb2;
const GET_PLANES: u64 = 0xb5;
const GET_PROPERTIES: u64 = 0xb9;
const ATOMIC: u64 = 0xbc;

const CLIENT_CAP_ATOMIC: u64 = 3;
const VBLANK_RELATIVE: u32 = 0x1;
const VBLANK_EVENT: u32 = 0x400_0000;
const EVENT_BYTES: usize = 32;
/// The test driver's only mode.
const WIDTH: u32 = 1_280;
const HEIGHT: u32 = 720;

/// A `drm_mode_modeinfo`, which is only passed on.
type Mode = [u32; 17];

#[repr(C)]
#[derive(Default)]
struct Resources {
    framebuffers: u64,
    crtcs: u64,
    connectors: u64,
    encoders: u64,
    framebuffer_count: u32,
    crtc_count: u32,
    connector_count: u32,
    encoder_count: u32,
}

#[repr(C)]
#[derive(Default)]
struct Connector {
    encoders: u64,
    modes: u64,
    properties: [u64; 2],
    mode_count: u32,
    other_counts: [u32; 2],
    encoder: u32,
    id: u32,
}

#[repr(C)]
#[derive(Default)]
struct Crtc {
    connectors: u64,
    connector_count: u32,
    id: u32,
    framebuffer: u32,
    position: [u32; 2],
    gamma_size: u32,
    has_mode: u32,
    mode: Mode,
}

#[repr(C)]
#[derive(Default)]
struct Properties {
    ids: u64,
    values: u64,
    count: u32,
    object: u32,
}

#[repr(C)]
#[derive(Default)]
struct Property {
    lists: [u64; 2],
    id: u32,
    flags: u32,
    name: [u8; 32],
}

#[repr(C)]
#[derive(Default)]
struct Atomic {
    flags: u32,
    object_count: u32,
    objects: u64,
    property_counts: u64,
    properties: u64,
    values: u64,
}

/// The first card, with its two screens.
pub struct Display {
    file: File,
    crtcs: [u32; 2],
    connectors: [u32; 2],
    planes: [u32; 2],
    /// The one that the screens show comes first.
    framebuffers: [u32; 2],
    /// The ids of a plane's `FB_ID` and `IN_FENCE_FD`.
    properties: [u32; 2],
}

impl Display {
    pub fn open() -> Result<Self> {
        let file = File::options().read(true).write(true).open("/dev/dri/card0")?;
        drm_ioctl(&file, SET_CLIENT_CAP, [CLIENT_CAP_ATOMIC, 1])?;
        let mut crtcs = [0; 2];
        let mut connectors = [0; 2];
        let mut planes = [0; 2];
        let resources = Resources {
            crtcs: &raw mut crtcs as u64,
            connectors: &raw mut connectors as u64,
            crtc_count: 2,
            connector_count: 2,
            ..Resources::default()
        };
        drm_ioctl(&file, GET_RESOURCES, resources)?;
        drm_ioctl(&file, GET_PLANES, [&raw mut planes as u64, 2])?;
        let framebuffers = [new_framebuffer(&file)?, new_framebuffer(&file)?];
        let property = |name| find_property(&file, planes[0], name);
        let properties = [property("FB_ID")?, property("IN_FENCE_FD")?];
        Ok(Self { file, crtcs, connectors, planes, framebuffers, properties })
    }

    pub fn switch_on(&self, screen: usize) -> Result<()> {
        let id = self.connectors[screen];
        // A request without room for modes makes the kernel look for them.
        drm_ioctl(&self.file, GET_CONNECTOR, Connector { id, ..Connector::default() })?;
        let mut mode = Mode::default();
        let modes = &raw mut mode as u64;
        let connector = Connector { id, modes, mode_count: 1, ..Connector::default() };
        drm_ioctl(&self.file, GET_CONNECTOR, connector)?;
        let crtc = Crtc {
            connectors: &raw const id as u64,
            connector_count: 1,
            id: self.crtcs[screen],
            framebuffer: self.framebuffers[0],
            has_mode: 1,
            mode,
            ..Crtc::default()
        };
        drm_ioctl(&self.file, SET_CRTC, crtc).map(drop)
    }

    pub fn switch_off(&self, screen: usize) -> Result<()> {
        drm_ioctl(&self.file, SET_CRTC, Crtc { id: self.crtcs[screen], ..Crtc::default() })
            .map(drop)
    }

    /// Shows the other framebuffer on some screens, once a sync file is signalled.
    pub fn commit(
        &mut self,
        screens: &[usize],
        fence: Option<BorrowedFd>,
        flags: u32,
    ) -> Result<()> {
        self.framebuffers.reverse();
        let fence = i64::from(fence.map_or(-1, |fence| fence.as_raw_fd()));
        let objects: Vec<u32> = screens.iter().map(|&screen| self.planes[screen]).collect();
        let property_counts = [2u32].repeat(screens.len());
        let properties = self.properties.repeat(screens.len());
        let values = [self.framebuffers[0].into(), fence].repeat(screens.len());
        let atomic = Atomic {
            flags,
            object_count: screens.len() as u32,
            objects: objects.as_ptr() as u64,
            property_counts: property_counts.as_ptr() as u64,
            properties: properties.as_ptr() as u64,
            values: values.as_ptr() as u64,
        };
        drm_ioctl(&self.file, ATOMIC, atomic).map(drop)
    }

    /// Asks for an event at the first screen's next vblank, as an X server does, and waits for it.
    pub fn wait_for_vblank(&self) -> Result<()> {
        drm_ioctl(&self.file, WAIT_VBLANK, [VBLANK_RELATIVE | VBLANK_EVENT, 1, 0, 0, 0, 0])?;
        self.wait_for_event()
    }

    pub fn wait_for_event(&self) -> Result<()> {
        Ok((&self.file).read_exact(&mut [0; EVENT_BYTES])?)
    }
}

fn new_framebuffer(file: &File) -> Result<u32> {
    const BITS_A_PIXEL: u32 = 32;
    const DEPTH: u32 = 24;
    let [_, _, _, _, handle, pitch] =
        drm_ioctl(file, CREATE_DUMB, [HEIGHT, WIDTH, BITS_A_PIXEL, 0, 0, 0])?;
    let [id, ..] =
        drm_ioctl(file, ADD_FRAMEBUFFER, [0, WIDTH, HEIGHT, pitch, BITS_A_PIXEL, DEPTH, handle])?;
    Ok(id)
}

fn find_property(file: &File, object: u32, name: &str) -> Result<u32> {
    let mut ids = [0u32; 64];
    let mut values = [0u64; 64];
    let request = Properties {
        ids: &raw mut ids as u64,
        values: &raw mut values as u64,
        count: ids.len() as u32,
        object,
    };
    let count = drm_ioctl(file, GET_PROPERTIES, request)?.count as usize;
    let is_named = |id: &u32| {
        let property = drm_ioctl(file, GET_PROPERTY, Property { id: *id, ..Property::default() });
        property.is_ok_and(|property| property.name.starts_with(name.as_bytes()))
    };
    ids.into_iter().take(count).find(is_named).with_context(|| format!("no property {name}"))
}
