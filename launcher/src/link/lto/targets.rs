//! Finds the architectures that a link has device LTO for.

use crate::link::inputs::Input;
use crate::link::job::LinkJob;
use kfarm_image::Image;
use kfarm_target::Target;
use std::collections::BTreeSet;

/// The device runtime of LLVM 20 and older, as `-l` names it. It is an archive of offload objects.
pub(super) const RUNTIME: &str = "omptarget.devicertl";

/// The architecture of bitcode that suits any GPU of its triple.
const ANY_GPU: [&str; 2] = ["generic", ""];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LtoTarget {
    pub target: Target,
    pub triple: String,
    /// The architecture, which is empty for a CPU.
    pub architecture: String,
}

fn is_runtime(input: &Input) -> bool {
    input.file.ends_with(format!("lib{RUNTIME}.a"))
}

impl LtoTarget {
    /// Returns `None` if kfarm cannot generate code for the triple.
    fn new(triple: &str, architecture: &str) -> Option<Self> {
        Some(Self {
            target: Target::supported(triple)?,
            triple: triple.to_owned(),
            architecture: architecture.to_owned(),
        })
    }

    fn of_image(image: &Image) -> Option<Self> {
        Self::new(
            image.property("triple")?,
            image.property("arch").unwrap_or_default(),
        )
    }

    /// The architecture without its features, as `gfx90a` for `gfx90a:xnack+`.
    pub fn processor(&self) -> &str {
        self.architecture.split(':').next().unwrap_or_default()
    }

    /// The features that the architecture names, as `+xnack` for `gfx90a:xnack+`.
    pub fn features(&self) -> Vec<String> {
        let mut features = Vec::new();
        for feature in self.architecture.split(':').skip(1) {
            if let Some((name, sign)) = feature.split_at_checked(feature.len().saturating_sub(1)) {
                features.push(format!("{sign}{name}"));
            }
        }
        features
    }

    /// Whether the stock linker would give one of the two the other's code too.
    pub fn overlaps(&self, other: &Self) -> bool {
        let opposes = |feature: &String| {
            let mut theirs = other.features().into_iter();
            theirs.any(|their| their[1..] == feature[1..] && their != *feature)
        };
        self != other
            && (&self.triple, self.processor()) == (&other.triple, other.processor())
            && !self.features().iter().any(opposes)
    }

    /// The target as an offload package labels it.
    pub fn labels(&self) -> Vec<(String, String)> {
        vec![
            ("arch".to_owned(), self.architecture.clone()),
            ("triple".to_owned(), self.triple.clone()),
        ]
    }

    /// The target's bitcode in `RUNTIME`, if the link has that.
    pub fn runtime_in(&self, job: &LinkJob<'_>) -> Option<Vec<u8>> {
        let runtimes = job.inputs.iter().filter(|input| is_runtime(input));
        let image = runtimes.flat_map(|input| &input.images).find(|image| {
            let architecture = image.property("arch").unwrap_or_default();
            image.property("triple") == Some(&self.triple)
                && (architecture == self.processor() || ANY_GPU.contains(&architecture))
        });
        Some(image?.bytes.clone())
    }
}

/// The targets that the user's objects have bitcode for, and that kfarm can generate code for.
pub(super) fn of_link(job: &LinkJob<'_>) -> BTreeSet<LtoTarget> {
    let of_user: Vec<&Input> = job
        .inputs
        .iter()
        .filter(|input| !is_runtime(input))
        .collect();
    let images: Vec<&Image> = of_user.iter().flat_map(|input| &input.images).collect();
    let mut targets = BTreeSet::new();
    // Code for a compiler that runs with the program stays bitcode. HIP and CUDA have links of their
    // own kind.
    if job.wrapper.has("--embed-bitcode")
        || images
            .iter()
            .any(|image| image.model != kfarm_target::OffloadModel::OPENMP.number)
    {
        return targets;
    }

    let asks_for_lto = job.command.values("-foffload-lto").next().is_some();
    let machine_code = images.iter().filter(|image| image.is_elf());
    let with_machine_code: BTreeSet<Target> =
        machine_code.filter_map(|image| image.target()).collect();
    for input in &of_user {
        let bitcode = input.images.iter().filter(|image| !image.is_elf());
        for found in bitcode.filter_map(LtoTarget::of_image) {
            // A library such as the GPU's libc is bitcode whatever the program is.
            let is_library = input.member.is_some()
                && !asks_for_lto
                && with_machine_code.contains(&found.target);
            let suits_any_gpu = found.target.is_gpu && ANY_GPU.contains(&found.processor());
            if !is_library && !suits_any_gpu {
                targets.insert(found);
            }
        }
    }
    // The images inside host bitcode cannot be read, so the command's own flags must do.
    if of_user.iter().any(|input| input.is_bitcode) {
        for architecture in job.command.architectures() {
            if let Some(target) = Target::of_architecture(architecture)
                && (asks_for_lto || target.has_only_lto)
            {
                targets.extend(
                    target
                        .triple
                        .and_then(|triple| LtoTarget::new(triple, architecture)),
                );
            }
        }
    }
    targets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn architectures_overlap_unless_a_feature_parts_them() {
        let overlap = |pair: [&str; 2]| {
            let [a, b] = pair.map(|name| LtoTarget::new("amdgcn-amd-amdhsa", name).unwrap());
            assert_eq!(a.overlaps(&b), b.overlaps(&a));
            a.overlaps(&b)
        };
        assert!(
            overlap(["gfx90a", "gfx90a:xnack+"]) && overlap(["gfx90a:sramecc-", "gfx90a:xnack+"])
        );
        assert!(!overlap(["gfx90a:xnack-", "gfx90a:xnack+"]) && !overlap(["gfx90a", "gfx942"]));
    }
}
