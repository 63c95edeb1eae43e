//! The wording of each error.

use std::fmt;

use eingraph_ir::{count, list};

use super::{Error, Mismatch};

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.worker().iter()).try_for_each(|rank| write!(f, "on rank {rank}: "))?;
        match self {
            Self::Invalid { message } => f.write_str(message),
            Self::OtherGraph {
                tensor,
                has_escaped: true,
            } => write!(
                f,
                "`{tensor}` was made inside a loop, a branch or a call, and does not exist outside it\n\
                 help: return it from that closure, and use the result"
            ),
            Self::OtherGraph { tensor, .. } => write!(f, "`{tensor}` belongs to another graph"),
            Self::UnknownName { name, similar } => {
                write!(f, "the graph has no node called `{name}`")?;
                (similar.iter()).try_for_each(|similar| write!(f, "; did you mean `{similar}`?"))
            }
            Self::Finalized { tensor } => {
                write!(f, "cannot add `{tensor}`: the graph is finalized")
            }
            Self::Kernel {
                kernel,
                tensor,
                reason,
                ..
            } => write!(f, "the kernel `{kernel}` failed in `{tensor}`: {reason}"),
            Self::Closed => f.write_str("the session is closed"),
            Self::Cancelled => f.write_str("the run was cancelled"),
            Self::TimedOut { timeout } => write!(f, "the run passed its timeout of {timeout:?}"),
            Self::Unset { variables } => write!(
                f,
                "no value has been given to {}: set, load or assign a variable that has no initialiser before reading it",
                quoted(variables)
            ),
            Self::UnorderedAssigns {
                variable,
                assigns: [first, second],
            } => write!(
                f,
                "`{first}` and `{second}` both assign to `{variable}` in this run, and neither is ordered after the other"
            ),
            Self::MissingFeeds { tensors } => {
                write!(f, "the fetches need a feed for {}", quoted(tensors))
            }
            Self::RepeatedFeed { tensor } => write!(f, "`{tensor}` is fed more than once"),
            Self::WrongElements {
                tensor,
                expected,
                found,
            } => write!(
                f,
                "`{tensor}` holds {expected}, but the array for it holds {found}"
            ),
            Self::WrongRank {
                tensor,
                expected,
                found,
            } => {
                let axes = count(*expected, "axis", "axes");
                write!(
                    f,
                    "`{tensor}` has {axes}, but the array for it has {}: {found:?}",
                    found.len()
                )
            }
            Self::WrongExtent {
                tensor,
                axis,
                expected,
                found,
            } => write!(
                f,
                "axis {axis} of `{tensor}` must have extent {expected}, but its feed has {found}"
            ),
            Self::DimensionConflict {
                dimension,
                tensors,
                axes,
                extents,
            } => {
                let [first, second] = [0, 1]
                    .map(|n| format!("{} in `{}` (axis {})", extents[n], tensors[n], axes[n]));
                write!(f, "dimension `{dimension}` is {first} but {second}")
            }
            Self::UnknownDimension { dimension, tensor } => write!(
                f,
                "`{tensor}` needs dimension `{dimension}`, but no feed gives its value"
            ),
            Self::WrongDestination {
                tensor,
                expected,
                found,
            } => write!(
                f,
                "`{tensor}` has shape {expected:?}, but the array to write it to has {found:?}"
            ),
            Self::Arithmetic { tensor, fault, .. } => write!(f, "{fault} in `{tensor}`"),
            Self::OutOfBounds {
                index,
                value,
                position,
                tensor,
                axis,
                extent,
                ..
            } => {
                match value == position {
                    true => write!(f, "index `{index}` holds {value}, which is")?,
                    false => write!(
                        f,
                        "index `{index}` holds {value}, so position {position} is"
                    )?,
                }
                write!(
                    f,
                    " out of bounds for axis {axis} of `{tensor}`, whose extent is {extent}"
                )
            }
            Self::Nan {
                tensor,
                op,
                position,
                operands,
                step,
                infinity,
            } => {
                write!(f, "`{op}` makes a NaN in `{tensor}`")?;
                if !position.is_empty() {
                    write!(f, " at {position:?}")?;
                }
                if !operands.is_empty() {
                    write!(f, ", from {}", operands.join(" and "))?;
                }
                if let Some(step) = step {
                    write!(f, ", in step {step} of its loop")?;
                }
                match infinity {
                    Some(source) => write!(f, "\nthe infinity comes from `{source}`"),
                    None => Ok(()),
                }
            }
            Self::TooLarge { tensor, shape } => write!(
                f,
                "`{tensor}` would have shape {shape:?}, which is too large to address: a tensor may have {} elements",
                isize::MAX
            ),
            Self::OutOfMemory {
                bytes,
                limit: Some(limit),
                ..
            } => write!(
                f,
                "the run needs {bytes} bytes, but the memory limit is {limit}"
            ),
            Self::OutOfMemory {
                bytes, limit: None, ..
            } => {
                write!(f, "could not allocate {bytes} bytes")
            }
            Self::Gpu { reason } => f.write_str(reason),
            Self::TooLargeForGpu {
                tensor,
                bytes,
                limit,
            } => write!(
                f,
                "`{tensor}` would take {bytes} bytes on the GPU, which binds at most {limit}\nhelp: cut it into smaller tensors, or place it and what uses it on the CPU"
            ),
            Self::UnsupportedOps { ops, nodes } => {
                write!(f, "the GraphDef has unsupported ops:")?;
                let mut pairs = ops.iter().zip(nodes);
                pairs.try_for_each(|(op, node)| write!(f, "\n  {op}, first in `{node}`"))
            }
            Self::MissingKernels { kernels } => {
                write!(
                    f,
                    "the GraphDef calls kernels that the import was not given:"
                )?;
                let mut names = kernels.iter().map(|name| name.escape_debug());
                names.try_for_each(|name| write!(f, "\n  `{name}`"))?;
                write!(f, "\nhelp: pass each to `ImportOptions::kernel`")
            }
            Self::UnknownRank { tensors } => write!(
                f,
                "the GraphDef gives no rank for {}\nhelp: state a shape with `ImportOptions::fed_shape`, or a tensor with `input_map`",
                quoted(tensors)
            ),
            Self::File {
                action,
                path,
                reason,
                ..
            } => write!(f, "cannot {action} `{}`: {reason}", path.display()),
            Self::WrongCheckpoint {
                path,
                missing,
                mismatched,
                unused,
                help,
            } => {
                write!(f, "`{}` does not fit the variables:", path.display())?;
                for Mismatch {
                    variable,
                    expected,
                    found,
                } in mismatched
                {
                    write!(
                        f,
                        "\n  `{variable}` is {expected}, but the file has {found}"
                    )?;
                }
                if !missing.is_empty() {
                    write!(f, "\n  the file lacks {}", quoted(missing))?;
                }
                if !unused.is_empty() {
                    write!(f, "\n  no variable takes its {}", quoted(unused))?;
                }
                help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
            }
        }
    }
}

/// Names in backticks, with commas between them.
pub(crate) fn quoted(names: &[String]) -> String {
    list(names.iter().map(|name| format!("`{name}`")))
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
