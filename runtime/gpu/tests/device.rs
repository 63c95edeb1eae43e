//! Counts, work that the driver drops, and the loss of the device. This is one test in a program of its own, since the device is
//! the whole process's.

#![allow(unsafe_code)]

use eingraph_gpu::{Buffer, Error, Gpu, Kernel, Operand, adapters};
use eingraph_ir::DType;
use eingraph_kernels::{Spec, Uniform};

fn at(buffer: &Buffer) -> Operand<'_> {
    Operand { buffer, shift: 0 }
}

fn draw(gpu: &'static Gpu, kernel: &Kernel) -> Result<[f32; 4], Error> {
    let (seed, numbers, mut batch) = (gpu.buffer(8)?, gpu.buffer(16)?, gpu.batch());
    let mut host = [0.0; 4];
    batch.upload(DType::I64, &[1; 8], at(&seed))?;
    batch.run(kernel, &[at(&seed)], &[at(&numbers)], 0)?;
    // SAFETY: the array has that length, and outlives `finish`.
    unsafe { batch.download(DType::F32, 4, at(&numbers), host.as_mut_ptr().cast())? };
    batch.finish()?;
    batch.finish()?;
    Ok(host)
}

#[test]
fn a_lost_device_gives_errors_until_it_is_opened_anew() {
    let missing = Gpu::open(adapters().len()).unwrap_err();
    assert!(missing.to_string().starts_with("there is no GPU"));
    let gpu = Gpu::open(0).unwrap();
    assert!(std::ptr::eq(gpu, Gpu::open(0).unwrap()));
    let kernel = gpu.kernel(&Spec::Uniform(Uniform {
        dtype: DType::F32,
        len: 4,
        stream: 0,
        first: 0,
        seed: 0,
        offset: 0,
        stride: 1,
    }));
    let before = draw(gpu, &kernel).unwrap();
    let counts = gpu.counts();
    assert_eq!((counts.submissions, counts.dispatches), (1, 1));
    assert_eq!((counts.uploaded, counts.downloaded), (8, 16));

    // An upload, a compute pass and a download.
    for position in 0..3 {
        gpu.drop_command_buffer(position);
        let error = draw(gpu, &kernel).unwrap_err().to_string();
        assert!(error.contains("dropped part of the work"), "{error}");
        assert_eq!(draw(gpu, &kernel), Ok(before));
    }

    // Metal allows 4,096 command buffers at a time, and each round takes three.
    let (seed, numbers, mut batch) = (gpu.buffer(8).unwrap(), gpu.buffer(16).unwrap(), gpu.batch());
    for _ in 0..3000 {
        batch.upload(DType::I64, &[1; 8], at(&seed)).unwrap();
        batch
            .run(&kernel, &[at(&seed)], &[at(&numbers)], 0)
            .unwrap();
    }
    let earlier = gpu.counts().submissions;
    assert_eq!(batch.finish(), Ok(None));
    assert!(3 * 3000 / (gpu.counts().submissions - earlier) < 4096 / 2);

    let (buffer, mut batch, mut host) = (gpu.buffer(1 << 20).unwrap(), gpu.batch(), 7_u8);
    (batch.upload(DType::Bool, &vec![1; 1 << 18], at(&buffer))).unwrap();
    // SAFETY: the byte outlives `finish`.
    unsafe { batch.download(DType::Bool, 1, at(&buffer), &mut host) }.unwrap();
    gpu.destroy();
    assert_eq!(batch.finish(), Err(Error::Lost("it was destroyed".into())));
    assert_eq!(host, 7);
    assert!(matches!(draw(gpu, &kernel), Err(Error::Lost(_))));

    let gpu = Gpu::open(0).unwrap();
    assert_eq!(draw(gpu, &kernel), Ok(before));
    let stale = gpu.batch().upload(DType::Bool, &[1], at(&buffer));
    assert!(matches!(stale, Err(Error::Lost(_))));
}
