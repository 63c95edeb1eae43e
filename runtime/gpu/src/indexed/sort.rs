//! A stable sort of the numbers below a length, by a key for each.
//!
//! Each thread finds the place of one number: first by counting within a short run, and then by a
//! binary search of the run that its own is merged with.

use crate::kernel::Slot;
use crate::shader::{Shader, emit};
use crate::{Error, Kernel};

/// The length of the runs that are sorted by counting.
const RUN: usize = 64;

/// Gives the scratch buffer that holds the order.
pub(super) fn plan(kernel: &mut Kernel, keys: Slot, len: usize) -> Result<Slot, Error> {
    let mut buffers = [kernel.add_scratch(len, 4)?, kernel.add_scratch(len, 4)?];
    let begin = |kernel: &Kernel, sorted: Slot| {
        let mut shader = Shader::new(kernel);
        shader.items(len);
        let names = [keys, sorted].map(|slot| shader.array(slot, "u32"));
        (shader.number(len), names, shader)
    };
    let (count, [keys, sorted], mut shader) = begin(kernel, buffers[0]);
    emit!(
        shader,
        "let key = {keys}[item];
        let start = item / {RUN}u * {RUN}u;
        var place = start;
        for (var other = start; other < min(start + {RUN}u, {count}); other++) {{
            let its = {keys}[other];
            place += u32((its < key) | ((its == key) & (other < item)));
        }}
        {sorted}[place] = item;"
    );
    shader.finish(kernel);

    let mut run = RUN;
    while run < len {
        let (count, [keys, sorted], mut shader) = begin(kernel, buffers[1]);
        let (runs, size) = (shader.array(buffers[0], "u32"), shader.number(run));
        emit!(
            shader,
            "let key = {keys}[{runs}[item]];
            let is_second = (item & {size}) != 0u;
            let start = min((item ^ {size}) & ~({size} - 1u), {count});
            var low = start;
            var high = min(start + {size}, {count});
            while low < high {{
                let middle = (low + high) / 2u;
                let its = {keys}[{runs}[middle]];
                if (its < key) | ((its == key) & is_second) {{ low = middle + 1u; }}
                else {{ high = middle; }}
            }}
            {sorted}[(item & ~{size}) + low - start] = {runs}[item];"
        );
        shader.finish(kernel);
        buffers.reverse();
        run *= 2;
    }
    Ok(buffers[0])
}
