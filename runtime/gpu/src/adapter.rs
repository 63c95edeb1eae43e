//! Finds the adapters of this machine, and what each can do.

use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use crate::kernel::{Limits, MOST_ELEMENTS};
use crate::shader::THREADS;

/// The size of every buffer is a multiple of the widest element.
pub(crate) const GRAIN: usize = 16;

/// A GPU, or a driver that imitates one.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub name: String,
    /// `Vulkan`, `Metal` or `DirectX 12`.
    pub backend: &'static str,
    pub is_software: bool,
    pub has_f64: bool,
    pub has_i64: bool,
    /// The bytes in the largest buffer.
    pub binding_limit: usize,
}

/// The adapters of this machine: discrete ones, then integrated ones, others, and software.
pub fn adapters() -> Vec<Adapter> {
    ADAPTERS.iter().map(describe).collect()
}

/// Found once, so that a position means one adapter for the whole process.
pub(crate) static ADAPTERS: LazyLock<Vec<wgpu::Adapter>> = LazyLock::new(find_adapters);

fn find_adapters() -> Vec<wgpu::Adapter> {
    if wgpu::Instance::enabled_backend_features().is_empty() {
        return Vec::new();
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let backends = wgpu::Backends::VULKAN | wgpu::Backends::METAL | wgpu::Backends::DX12;
    let mut adapters = wait(instance.enumerate_adapters(backends));
    adapters.retain(|adapter| {
        let limits = adapter.limits();
        let threads = limits.max_compute_invocations_per_workgroup;
        threads.min(limits.max_compute_workgroup_size_x) as usize >= THREADS
            && bindings(&limits) >= Limits::LEAST_BINDINGS
    });
    adapters.sort_by_cached_key(|adapter| {
        let info = adapter.get_info();
        let rank = match info.device_type {
            wgpu::DeviceType::DiscreteGpu => 0,
            wgpu::DeviceType::IntegratedGpu => 1,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
            wgpu::DeviceType::Cpu => 3,
        };
        (rank, info.backend as u8, info.device_pci_bus_id, info.name)
    });
    adapters
}

pub(crate) fn describe(adapter: &wgpu::Adapter) -> Adapter {
    let (info, features, limits) = (adapter.get_info(), adapter.features(), adapter.limits());
    let has_i64 = features.contains(wgpu::Features::SHADER_INT64);
    let limit = (limits.max_storage_buffer_binding_size)
        .min(limits.max_buffer_size)
        .min(4 * MOST_ELEMENTS as u64 - 1);
    Adapter {
        name: info.name,
        backend: match info.backend {
            wgpu::Backend::Metal => "Metal",
            wgpu::Backend::Dx12 => "DirectX 12",
            _ => "Vulkan",
        },
        is_software: info.device_type == wgpu::DeviceType::Cpu,
        // The bits of an `f64` can only be tested as a 64-bit integer.
        has_f64: has_i64 && features.contains(wgpu::Features::SHADER_F64),
        has_i64,
        binding_limit: limit as usize / GRAIN * GRAIN,
    }
}

/// The storage buffers that a shader can have beside its parameters.
pub(crate) fn bindings(limits: &wgpu::Limits) -> usize {
    let all = (limits.max_buffers_and_acceleration_structures_per_shader_stage)
        .min(limits.max_bindings_per_bind_group);
    (limits.max_storage_buffers_per_shader_stage).min(all.saturating_sub(1)) as usize
}

/// Outside a browser, wgpu's futures are ready at once.
pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match (future.as_mut()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}
