//! A node's place as TensorFlow's device string, such as `/job:worker/task:1/device:CPU:0`.
//!
//! A task is a worker. No device string says `split` or `everywhere`, so an attribute does. Another
//! marks a GPU as our choice, since TensorFlow writes one for whatever it happened to run on.

use eingraph_ir::RuleError;

use super::proto::{Attr, NodeDef};
use crate::place::{Device, Place, Workers};

const WORKERS: &str = "_eingraph_workers";
const ON_GPU: &str = "_eingraph_gpu";

/// The kinds of device that TensorFlow also takes without `device:` before them.
const BARE_KINDS: &[&str] = &["CPU", "GPU", "TPU", "EPU", "CUSTOM"];

const HELP: &str = "to import the file without its devices, set `ImportOptions::clear_devices`";

pub(super) fn write(place: Place, node: &mut NodeDef) {
    match place.workers {
        Workers::Any => {}
        Workers::One(rank) => node.device = format!("/job:worker/task:{rank}"),
        Workers::All => node.set(WORKERS, Attr::text("everywhere")),
        Workers::Split(axis) => node.set(WORKERS, Attr::text(format!("split {axis}"))),
    }
    if let Some(device) = place.device {
        node.device += &format!("/device:{}:0", device.name().to_uppercase());
    }
    if place.device == Some(Device::Gpu) {
        node.set(ON_GPU, Attr::text("placed"));
    }
}

/// A task outweighs the attribute, since only a tool can have put it there.
pub(super) fn read(node: &NodeDef) -> Result<Place, RuleError> {
    let mut place = parse(&node.device).ok_or_else(|| {
        let message = format!(
            "its device {:?} is not a TensorFlow device name",
            node.device
        );
        RuleError::new(message).help(HELP)
    })?;
    if place.device == Some(Device::Gpu) && node.optional::<&str>(ON_GPU)?.is_none() {
        place.device = None;
    }
    if let (Workers::Any, Some(text)) = (place.workers, node.optional::<&str>(WORKERS)?) {
        place.workers = match text.strip_prefix("split ").and_then(number) {
            Some(axis) => Workers::Split(axis),
            None if text == "everywhere" => Workers::All,
            None => {
                let message = format!("its attribute `{WORKERS}` is {text:?}, which is no place");
                return Err(RuleError::new(message).help(HELP));
            }
        };
    }
    Ok(place)
}

/// Any part may be left out or be `*`, and the parts come in any order.
fn parse(name: &str) -> Option<Place> {
    let (mut job, mut task, mut device) = ("", None, None);
    let index = |text: &str| match text {
        "*" => Some(None),
        _ => number(text).map(Some),
    };
    let is_bare = |kind: &str| {
        BARE_KINDS
            .iter()
            .any(|bare| bare.eq_ignore_ascii_case(kind))
    };
    for part in name.split('/').filter(|part| !part.is_empty()) {
        let (kind, id) = match part.split(':').collect::<Vec<_>>()[..] {
            ["job", name] => {
                job = name;
                continue;
            }
            ["replica", replica] => {
                index(replica)?;
                continue;
            }
            ["task", number] => {
                task = index(number)?;
                continue;
            }
            ["device", kind] => (kind, "*"),
            ["device", kind, id] => (kind, id),
            [kind] if is_bare(kind) => (kind, "*"),
            [kind, id] if is_bare(kind) => (kind, id),
            _ => return None,
        };
        index(id)?;
        device = Device::named(kind);
    }
    let workers = match (job, task) {
        // This is how TensorFlow on one machine says "here".
        (_, None) | ("localhost", Some(0)) => Workers::Any,
        (_, Some(task)) => Workers::One(task),
    };
    Some(Place { workers, device })
}

fn number(text: &str) -> Option<usize> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
