//! Uniform random floats with the bits of the CPU kernel's. A thread makes one block of Philox.

use eingraph_ir::DType;
use eingraph_kernels::{Reach, Uniform};

use crate::kernel::Slot;
use crate::shader::{Shader, emit};
use crate::{Error, Kernel};

pub(crate) fn plan(kernel: &mut Kernel, uniform: &Uniform) -> Result<(), Error> {
    let &Uniform { dtype, len, .. } = uniform;
    if len == 0 {
        return Ok(());
    }
    let (input, output) = (Slot::Input(0), Slot::Output(0));
    kernel.touch(input, DType::I64, Reach::new(uniform.seed, []))?;
    let reach = Reach::new(uniform.offset, [(len, uniform.stride)]);
    kernel.touch(output, dtype, reach)?;

    let per_block = 16 / dtype.size();
    let skipped = uniform.first % per_block;
    let mut shader = Shader::new(kernel);
    shader.items((skipped + len).div_ceil(per_block));
    let seed = shader.cursor(input, uniform.seed).at;
    let seed = shader.load_wide(input, &seed);
    let stream = shader.wide(uniform.stream);
    let first = shader.wide((uniform.first / per_block) as u64);
    emit!(
        shader,
        "let mixed = philox(vec4u({seed}, {stream}), vec2u(0x3ec8f720u, 0x02461e29u));
        let bits = philox(vec4u(wide_add({first}, vec2u(item, 0u)), mixed.zw), mixed.xy);"
    );
    let origin = shader.cursor(output, uniform.offset).at;
    let [skipped, len, stride] = [skipped, len, uniform.stride as usize].map(|n| shader.number(n));
    for n in 0..per_block {
        // The bits fill the fraction of a number from 1 up to 2.
        let words = match dtype {
            DType::F32 => format!("0x3f800000u | (bits[{n}] & 0x7fffffu)"),
            _ => {
                let (high, low) = (2 * n, 2 * n + 1);
                format!("bits[{low}], 0x3ff00000u | (bits[{high}] & 0xfffffu), 0u, 0u")
            }
        };
        // One that is skipped wraps round, past the length.
        let element = shader.define(&format!("item * {per_block}u + {n}u - {skipped}"));
        let value = format!("from_words_{dtype}(vec4u({words})) - 1.0");
        emit!(shader, "if {element} < {len} {{");
        let at = format!("{origin} + {element} * {stride}");
        shader.store(output, dtype, &at, &value);
        emit!(shader, "}}");
    }
    shader.finish(kernel);
    Ok(())
}
