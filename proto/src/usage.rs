//! A kernel's figures as a message.

use crate::KernelUsage;
use kfarm_target::KernelResources;

impl From<KernelResources> for KernelUsage {
    fn from(kernel: KernelResources) -> Self {
        Self {
            name: kernel.name,
            registers: kernel.registers,
            scalar_registers: kernel.scalar_registers,
            stack_bytes: kernel.stack_bytes,
            spill_store_bytes: kernel.spill_bytes.unwrap_or(0),
            spill_load_bytes: kernel.spill_load_bytes,
            shared_bytes: kernel.shared_bytes,
        }
    }
}
