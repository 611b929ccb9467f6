//! The list of targets, and the ways to find one.

use crate::description::Description;
use crate::resources::KernelResources;
use crate::{amdgpu, cpu, nvptx};
use std::ops::Deref;

/// A target has the fields of its [`Description`], as in `target.is_gpu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Cpu,
    Nvptx,
    Amdgpu,
}

impl Target {
    pub const ALL: [Self; 3] = [Self::Nvptx, Self::Amdgpu, Self::Cpu];

    pub fn description(self) -> &'static Description {
        match self {
            Self::Cpu => &cpu::DESCRIPTION,
            Self::Nvptx => &nvptx::DESCRIPTION,
            Self::Amdgpu => &amdgpu::DESCRIPTION,
        }
    }

    /// The descriptions of all targets, for a question about text or bytes of unknown origin.
    pub fn descriptions() -> impl Iterator<Item = &'static Description> {
        Self::ALL.into_iter().map(Self::description)
    }

    /// The target of a triple such as `nvptx64-nvidia-cuda`.
    pub fn of_triple(triple: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|target| (target.has_triple)(triple))
    }

    /// The target of a triple, if kfarm can generate code for that triple.
    pub fn supported(triple: &str) -> Option<Self> {
        Self::of_triple(triple).filter(|target| (target.supports_triple)(triple))
    }

    /// The GPU target of an architecture such as `sm_80` or `gfx90a`.
    pub fn of_architecture(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|target| {
            target
                .architecture_prefix
                .is_some_and(|prefix| name.starts_with(prefix))
        })
    }

    /// How many of the kernel's warps or waves fit side by side, if the architecture is a GPU's.
    pub fn occupancy_on(architecture: &str, kernel: &KernelResources) -> Option<u32> {
        let target = Self::of_architecture(architecture).filter(|target| target.is_gpu)?;
        Some((target.occupancy)(architecture, kernel))
    }

    /// The target of an ELF image, by the `e_machine` of its header.
    pub fn of_elf_machine(machine: u16) -> Self {
        Self::ALL
            .into_iter()
            .find(|target| target.elf_machine == Some(machine))
            .unwrap_or(Self::Cpu)
    }
}

impl Deref for Target {
    type Target = Description;

    fn deref(&self) -> &Description {
        self.description()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_a_gpu_with_or_without_an_assembler() {
        let amd = Target::of_triple("amdgcn-amd-amdhsa").unwrap();
        assert!(amd.is_gpu && amd.assembler.is_none());
        assert!(
            !Target::of_triple("aarch64-unknown-linux-gnu")
                .unwrap()
                .is_gpu
        );
    }

    #[test]
    fn a_gpu_is_found_by_its_triple_its_architectures_and_its_images() {
        for target in Target::ALL.into_iter().filter(|target| target.is_gpu) {
            let architecture = format!("{}90", target.architecture_prefix.unwrap());
            assert_eq!(Target::of_triple(target.triple.unwrap()), Some(target));
            assert_eq!(Target::of_architecture(&architecture), Some(target));
            assert_eq!(Target::of_elf_machine(target.elf_machine.unwrap()), target);
        }
    }

    #[test]
    fn only_some_triples_are_supported() {
        for triple in [
            "amdgcn-mesa-mesa3d",
            "nvptx-nvidia-cuda",
            "spirv64-intel",
            "x86_64-apple-darwin",
        ] {
            assert_eq!(Target::supported(triple), None, "{triple}");
        }
        assert_eq!(
            Target::supported("nvptx64-nvidia-cuda"),
            Some(Target::Nvptx)
        );
        assert_eq!(Target::supported("amdgcn-amd-amdhsa"), Some(Target::Amdgpu));
        assert_eq!(Target::supported("x86_64-pc-linux-gnu"), Some(Target::Cpu));
    }
}
