//! The device that is opened on an adapter, its buffers and its cache of pipelines.
//!
//! Every call into an open device goes through [`Gpu::guarded`], which turns what wgpu would log
//! or panic on into an [`Error`].

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock};

use eingraph_ir::{DType, Function};

use crate::adapter::{ADAPTERS, Adapter, GRAIN, bindings, describe, wait};
use crate::kernel::{Pass, Pipeline};
use crate::{Error, Limits, library};

/// What a [`Gpu`] has done since it was opened.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    pub submissions: u64,
    pub dispatches: u64,
    /// In the host's bytes.
    pub uploaded: u64,
    /// In the host's bytes.
    pub downloaded: u64,
}

/// Memory on a [`Gpu`]. It may be dropped while a batch that uses it is pending.
#[derive(Debug)]
pub struct Buffer {
    pub(crate) raw: wgpu::Buffer,
    pub(crate) device: u64,
    bytes: usize,
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// An open device, its queue and its pipelines.
#[derive(Debug)]
pub struct Gpu {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    /// Tells it from the devices opened before it.
    pub(crate) id: u64,
    /// What the offset of a dispatch's parameters is a multiple of.
    pub(crate) alignment: usize,
    pub(crate) counts: Mutex<Counts>,
    /// Held from encoding a submission until it is done, so that the command buffers of several
    /// threads do not add up.
    pub(crate) submission: Mutex<()>,
    /// What [`drop_command_buffer`](Self::drop_command_buffer) has asked for.
    pub(crate) dropped: Mutex<Option<usize>>,
    adapter: Adapter,
    limits: Limits,
    pipelines: Mutex<HashMap<String, Pipeline>>,
    /// Why the device can no longer be used.
    lost: Arc<OnceLock<String>>,
    /// Shared by every call. Destroying unmaps buffers, so it waits until none is being copied.
    in_use: RwLock<()>,
}

impl Gpu {
    /// The device of the adapter at `position` in [`adapters`](crate::adapters). It is opened once for the process,
    /// and anew after it is lost.
    ///
    /// # Errors
    ///
    /// If there is no such adapter, or its driver refuses.
    pub fn open(position: usize) -> Result<&'static Gpu, Error> {
        static OPEN: Mutex<Vec<(usize, &Gpu)>> = Mutex::new(Vec::new());
        let mut open = lock(&OPEN);
        let mut alive = open.iter().filter(|(_, gpu)| gpu.alive().is_ok());
        if let Some((_, gpu)) = alive.find(|(its, _)| *its == position) {
            return Ok(gpu);
        }
        let adapter = ADAPTERS.get(position).ok_or_else(|| {
            let count = ADAPTERS.len();
            Error::Other(format!("there is no GPU {position}: {count} were found"))
        })?;
        let gpu = Box::leak(Box::new(Self::new(adapter)?));
        open.push((position, gpu));
        Ok(gpu)
    }

    fn new(raw: &wgpu::Adapter) -> Result<Self, Error> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let (adapter, limits) = (describe(raw), raw.limits());
        let wanted = wgpu::Features::SHADER_F64 | wgpu::Features::SHADER_INT64;
        let (device, queue) = wait(raw.request_device(&wgpu::DeviceDescriptor {
            required_features: raw.features() & wanted,
            required_limits: limits.clone(),
            ..Default::default()
        }))
        .map_err(|error| Error::Other(format!("cannot open {}: {error}", adapter.name)))?;

        let lost = Arc::new(OnceLock::new());
        let (on_loss, on_error) = (Arc::clone(&lost), Arc::clone(&lost));
        device.set_device_lost_callback(move |kind, reason| {
            let is_destroyed = kind == wgpu::DeviceLostReason::Destroyed;
            drop(on_loss.set(if is_destroyed {
                "it was destroyed".into()
            } else {
                reason
            }));
        });
        // Nothing says whose work an error outside every scope has corrupted, so all of it goes.
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            drop(on_error.set(error.to_string()));
        }));
        Ok(Self {
            device,
            queue,
            id: OPENED.fetch_add(1, Ordering::Relaxed),
            alignment: limits.min_uniform_buffer_offset_alignment as usize,
            counts: Mutex::new(Counts {
                submissions: 0,
                dispatches: 0,
                uploaded: 0,
                downloaded: 0,
            }),
            limits: Limits {
                bindings: bindings(&limits),
                binding_bytes: adapter.binding_limit,
                workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
                iterations: Limits::ITERATIONS,
            },
            adapter,
            submission: Mutex::default(),
            dropped: Mutex::default(),
            pipelines: Mutex::default(),
            lost,
            in_use: RwLock::default(),
        })
    }

    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// What [`kernel`](Self::kernel) plans within.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Whether its kernels take elements of this type.
    pub fn holds(&self, dtype: DType) -> bool {
        match dtype {
            DType::F32 | DType::I32 | DType::Bool | DType::C32 => true,
            DType::F64 | DType::C64 => self.adapter.has_f64,
            DType::I64 => self.adapter.has_i64,
        }
    }

    /// Whether it computes `function` on operands of type `dtype`, at that type's precision.
    pub fn computes(&self, function: Function, dtype: DType) -> bool {
        self.holds(dtype) && function.takes().contains(&dtype) && library::has(function, dtype)
    }

    /// A buffer with unspecified contents, for elements of any type.
    ///
    /// # Errors
    ///
    /// If `bytes` is past the binding limit, the memory is exhausted or the device is lost.
    pub fn buffer(&self, bytes: usize) -> Result<Buffer, Error> {
        Ok(Buffer {
            raw: self.guarded(bytes, || self.storage(bytes))?,
            device: self.id,
            bytes,
        })
    }

    pub fn counts(&self) -> Counts {
        *lock(&self.counts)
    }

    /// Destroys the device, as a reset of the driver would.
    pub fn destroy(&self) {
        let _alone = self.in_use.write().unwrap_or_else(PoisonError::into_inner);
        if self.alive().is_ok() {
            self.device.destroy();
            // wgpu calls back with the loss once it finds the queue empty.
            let _ = self.device.poll(wgpu::PollType::wait_indefinitely());
        }
        lock(&self.pipelines).clear();
    }

    /// Leaves out of the next batch its segment of copies or of dispatches at this position, and
    /// reports nothing, as a driver may.
    pub fn drop_command_buffer(&self, position: usize) {
        *lock(&self.dropped) = Some(position);
    }

    pub(crate) fn alive(&self) -> Result<(), Error> {
        match self.lost.get() {
            Some(reason) => Err(Error::Lost(reason.clone())),
            None => Ok(()),
        }
    }

    /// Makes `calls` into wgpu, which allocate about `bytes`, and gives the first thing that went
    /// wrong. It must not be nested.
    pub(crate) fn guarded<T>(
        &self,
        bytes: usize,
        calls: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let _shared = self.in_use.read().unwrap_or_else(PoisonError::into_inner);
        self.alive()?;
        let [invalid, internal, memory] =
            [Validation, Internal, OutOfMemory].map(|kind| self.device.push_error_scope(kind));
        // wgpu has no other way to report some failures of a driver, such as a loss during a wait.
        let outcome = catch_unwind(AssertUnwindSafe(calls)).unwrap_or_else(|panic| {
            let reason = panic.downcast::<String>();
            let reason = reason.map_or_else(|_| "its driver failed".into(), |reason| *reason);
            Err(Error::Lost(self.lost.get_or_init(|| reason).clone()))
        });
        let [memory, internal, invalid] = [memory, internal, invalid].map(|s| wait(s.pop()));
        self.alive()?;
        match (memory, internal.or(invalid)) {
            (Some(_), _) => Err(Error::OutOfMemory { bytes }),
            (None, Some(error)) => Err(Error::Other(format!("the GPU refused its work: {error}"))),
            (None, None) => outcome,
        }
    }

    pub(crate) fn storage(&self, bytes: usize) -> Result<wgpu::Buffer, Error> {
        use wgpu::BufferUsages as Usages;
        self.allocate(bytes, Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST)
    }

    pub(crate) fn allocate(
        &self,
        bytes: usize,
        usage: wgpu::BufferUsages,
    ) -> Result<wgpu::Buffer, Error> {
        if bytes > self.adapter.binding_limit {
            return Err(Error::OutOfMemory { bytes });
        }
        Ok(self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes.max(1).next_multiple_of(GRAIN) as u64,
            usage,
            // Only shaders and copies write the other buffers.
            mapped_at_creation: !usage.contains(wgpu::BufferUsages::COPY_DST),
        }))
    }

    pub(crate) fn pipeline(&self, pass: &Pass) -> Result<Pipeline, Error> {
        if let Some(pipeline) = pass.pipeline.get().filter(|its| its.device == self.id) {
            return Ok(pipeline.clone());
        }
        let cached = lock(&self.pipelines).get(&pass.source).cloned();
        let pipeline = match cached {
            Some(pipeline) => pipeline,
            None => {
                let mut notes = String::new();
                let pipeline = match self.guarded(0, || Ok(self.compile(pass, &mut notes))) {
                    Err(Error::Other(message)) => Err(Error::Other(message + &notes)),
                    other => other,
                }?;
                lock(&self.pipelines).insert(pass.source.clone(), pipeline.clone());
                pipeline
            }
        };
        let _ = pass.pipeline.set(pipeline.clone());
        Ok(pipeline)
    }

    /// Adds what the compiler says to `notes`.
    fn compile(&self, pass: &Pass, notes: &mut String) -> Pipeline {
        let storage = (pass.bindings.iter()).map(|slot| wgpu::BufferBindingType::Storage {
            read_only: slot.is_read_only(),
        });
        let kinds = std::iter::once(wgpu::BufferBindingType::Uniform).chain(storage);
        let entries = (0..)
            .zip(kinds)
            .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty,
                    has_dynamic_offset: false,
                    min_binding_size: None,
                },
                count: None,
            });
        let device = &self.device;
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: None,
            entries: &entries.collect::<Vec<_>>(),
        });
        let layouts = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        });
        let source = wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(library::link(&pass.source).into()),
        };
        // The counter that wgpu would add to each loop keeps drivers from unrolling it.
        let checks = wgpu::ShaderRuntimeChecks {
            force_loop_bounding: false,
            ..wgpu::ShaderRuntimeChecks::checked()
        };
        // SAFETY: every loop that this crate writes ends, whatever its buffers hold.
        let module = unsafe { device.create_shader_module_trusted(source, checks) };
        let messages = wait(module.get_compilation_info()).messages;
        notes.extend(messages.into_iter().map(|note| note.message));
        let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&layouts),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Pipeline {
            raw,
            layout,
            device: self.id,
        }
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
