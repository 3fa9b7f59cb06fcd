//! Groups the nodes by their device, and sorts the devices into GPUs and other cards.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::abilities::{self, RenderNodes};
use super::nodes::{Node, NodeKind};
use crate::drivers::Driver;
use crate::sample::Text;
use crate::source::files::{field, read_text};

/// A device, and the nodes that lead to it.
pub struct Found<'a> {
    pub id: Text,
    pub first_node: &'a Node,
    /// All of its nodes, including the first.
    pub nodes: Vec<&'a Node>,
    /// The folder of the hardware that does the work.
    pub folder: PathBuf,
    /// The text of the `uevent` file of the device that the first node leads to.
    pub uevent: String,
}

#[derive(Default)]
pub struct Census<'a> {
    pub gpus: Vec<Found<'a>>,
    /// The devices that have a DRM node, and can do no work.
    pub other_cards: Vec<Found<'a>>,
}

impl Found<'_> {
    pub fn driver(&self) -> Option<&str> {
        field(&self.uevent, "DRIVER", '=')
    }

    pub fn has_node(&self, kind: NodeKind) -> bool {
        self.nodes.iter().any(|node| node.kind == kind)
    }

    pub fn card_folder(&self) -> Option<&Path> {
        self.first_node.card_folder()
    }

    pub fn node_names(&self) -> impl Iterator<Item = String> {
        self.nodes.iter().map(|node| node.name.clone())
    }
}

/// `is_live` says that the nodes are from the kernel's own sysfs, and not from a copy.
pub fn take(nodes: &[Node], is_live: bool) -> Census<'_> {
    let render_nodes = if is_live {
        RenderNodes::All
    } else if nodes.iter().any(|node| node.kind == NodeKind::Render) {
        RenderNodes::AtLeastOne
    } else {
        RenderNodes::NotCopied
    };
    let (cards, without_card): (Vec<Found>, Vec<Found>) =
        group_by_device(nodes).into_values().partition(|device| device.first_node.is_drm());

    let mut census = Census::default();
    for mut card in cards {
        if let Some(hardware) = separate_hardware(&card, &without_card) {
            card.folder = hardware.folder.clone();
        }
        if abilities::takes_work(&card, render_nodes) {
            census.gpus.push(card);
        } else {
            census.other_cards.push(card);
        }
    }
    for device in without_card {
        if abilities::takes_work_outside_drm(&device) {
            census.gpus.push(device);
        }
    }
    census
}

fn group_by_device(nodes: &[Node]) -> BTreeMap<Text, Found<'_>> {
    let mut devices = BTreeMap::new();
    for node in nodes {
        let folder = node.device_folder();
        let uevent = read_text(&folder.join("uevent")).unwrap_or_default();
        let id = node.device_id(&uevent);
        let new_device = Found { id: id.clone(), first_node: node, nodes: vec![], folder, uevent };
        devices.entry(id).or_insert(new_device).nodes.push(node);
    }
    devices
}

/// The GPU's own device, if its card hangs on another. msm registers its card on the display
/// controller, while the clock and the power state that matter are the Adreno's.
fn separate_hardware<'a>(card: &Found, without_card: &'a [Found<'a>]) -> Option<&'a Found<'a>> {
    let wanted = Driver::named(card.driver()).hardware_driver?;
    if card.driver() == Some(wanted) {
        return None;
    }
    without_card.iter().find(|device| device.driver() == Some(wanted))
}
