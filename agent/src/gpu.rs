//! Loads an image through the CUDA driver, which is found at run time, and looks its kernels up.
//!
//! A context takes hundreds of megabytes of the GPU, and in exclusive mode all of it. So the agent
//! holds one only while it checks an image.
#![expect(unsafe_code, reason = "the driver is a C library")]

use kfarm_proto::Failure;
use kfarm_telemetry::OrLog;
use libloading::Library;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

type Handle = *mut c_void;

const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
const INPUT_CUBIN: c_int = 0;
const ERROR_NOT_FOUND: c_int = 500;

#[derive(Debug, thiserror::Error)]
enum DriverError {
    #[error(transparent)]
    Library(#[from] libloading::Error),
    #[error("{0} returned {1}")]
    Call(&'static str, c_int),
}

/// Calls a function of the driver, with the type that `cuda.h` gives each argument.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $kind:ty),*)) => {
        // SAFETY: the signature is the driver's, and each pointer is to something that outlives the
        // call.
        match unsafe { $library.get::<unsafe extern "C" fn($($kind),*) -> c_int>(stringify!($name).as_bytes()) } {
            Err(error) => Err(DriverError::from(error)),
            Ok(function) => match unsafe { function($($argument),*) } {
                0 => Ok(()),
                code => Err(DriverError::Call(stringify!($name), code)),
            },
        }
    };
}

/// The first GPU that the driver shows.
#[derive(Clone)]
pub struct Gpu {
    library: Arc<Library>,
    device: c_int,
    capability: (c_int, c_int),
}

impl Gpu {
    /// Returns `None` without a driver or a GPU.
    pub fn find() -> Option<Self> {
        // SAFETY: loading the driver runs only its own initialisers.
        let library = unsafe { Library::new("libcuda.so.1") }.or_log("there is no CUDA driver")?;
        Self::open(library)
            .inspect_err(|error| {
                tracing::info!("there is a CUDA driver, but no GPU to use: {error}")
            })
            .ok()
    }

    fn open(library: Library) -> Result<Self, DriverError> {
        let mut device = 0;
        let mut capability = (0, 0);
        call!(library, cuInit(0 => c_uint))?;
        call!(library, cuDeviceGet(&mut device => *mut c_int, 0 => c_int))?;
        for (value, attribute) in [
            (&mut capability.0, COMPUTE_CAPABILITY_MAJOR),
            (&mut capability.1, COMPUTE_CAPABILITY_MINOR),
        ] {
            call!(library, cuDeviceGetAttribute(value => *mut c_int, attribute => c_int, device => c_int))?;
        }
        Ok(Self {
            library: Arc::new(library),
            device,
            capability,
        })
    }

    pub fn architecture(&self) -> String {
        format!("sm_{}{}", self.capability.0, self.capability.1)
    }

    pub(crate) fn runs(&self, ptxas_flags: &[String]) -> bool {
        ptxas_flags
            .windows(2)
            .any(|pair| pair[0] == "--gpu-name" && fits(&pair[1], self.capability))
    }

    /// Whether the check could be made. A driver that is too old, or a GPU that is full, says
    /// nothing of the image.
    ///
    /// A piece has placeholders for names, and only the launcher knows the real ones. So the image
    /// is renamed here as it will be there, but to trial names, and the driver must find the
    /// kernels under those.
    pub(crate) async fn finds(&self, image: &[u8], kernels: &[String]) -> Result<bool, Failure> {
        let symbols = kfarm_image::symbols(image).map_err(Failure::environment)?;
        // A piece that needs another cannot be loaded alone. From sm_90 on, every cubin has weak
        // symbols that it does not need.
        if symbols
            .undefined
            .iter()
            .any(|name| !symbols.weak.contains(name) && !kfarm_ir::is_driver_function(name))
        {
            tracing::debug!("not loading an image on the GPU, since it needs another image");
            return Ok(false);
        }
        let image =
            kfarm_image::rename(image, kfarm_ir::trial_name).map_err(Failure::environment)?;
        let kernels: Vec<String> = kernels
            .iter()
            .map(|name| kfarm_ir::trial_name(name))
            .collect();
        let gpu = self.clone();
        let checked =
            tokio::task::spawn_blocking(move || gpu.in_context(|| gpu.load(image, &kernels)));
        match checked.await.map_err(Failure::environment)? {
            Ok(()) => Ok(true),
            Err(DriverError::Call("cuModuleGetFunction", ERROR_NOT_FOUND)) => Err(
                Failure::compiler("the CUDA driver does not find a kernel in its image"),
            ),
            Err(error) => {
                tracing::warn!("an image was not checked on the GPU: {error}");
                Ok(false)
            }
        }
    }

    /// The driver counts the users of the context, so checks that overlap share it.
    fn in_context(
        &self,
        work: impl FnOnce() -> Result<(), DriverError>,
    ) -> Result<(), DriverError> {
        let library = &self.library;
        let mut context = null_mut();
        call!(library, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, self.device => c_int))?;
        let done = call!(library, cuCtxSetCurrent(context => Handle)).and_then(|()| work());
        let unbound = call!(library, cuCtxSetCurrent(null_mut() => Handle));
        done.and(unbound)
            .and(call!(library, cuDevicePrimaryCtxRelease_v2(self.device => c_int)))
    }

    /// Returns the loaded module.
    fn link_and_load(&self, link: Handle, image: &mut [u8]) -> Result<Handle, DriverError> {
        let library = &self.library;
        let mut linked = null_mut();
        let mut size = 0;
        let mut module = null_mut();
        call!(library, cuLinkAddData_v2(
            link => Handle,
            INPUT_CUBIN => c_int,
            image.as_mut_ptr() => *mut u8,
            image.len() => usize,
            c"piece".as_ptr() => *const c_char,
            0 => c_uint,
            null_mut() => Handle,
            null_mut() => Handle
        ))?;
        call!(library, cuLinkComplete(
            link => Handle,
            &mut linked => *mut Handle,
            &mut size => *mut usize
        ))?;
        call!(library, cuModuleLoadData(&mut module => *mut Handle, linked => Handle))?;
        Ok(module)
    }

    fn find_kernels(&self, module: Handle, kernels: &[String]) -> Result<(), DriverError> {
        for name in kernels.iter().flat_map(|name| CString::new(name.as_str())) {
            call!(self.library, cuModuleGetFunction(
                &mut null_mut() => *mut Handle,
                module => Handle,
                name.as_ptr() => *const c_char
            ))?;
        }
        Ok(())
    }

    /// A piece is relocatable, so the driver links it before it can load it.
    fn load(&self, mut image: Vec<u8>, kernels: &[String]) -> Result<(), DriverError> {
        let library = &self.library;
        let mut link = null_mut();
        call!(library, cuLinkCreate_v2(0 => c_uint, null_mut() => Handle, null_mut() => Handle, &mut link => *mut Handle))?;
        let loaded = self.link_and_load(link, &mut image);
        let destroyed = call!(library, cuLinkDestroy(link => Handle));
        let module = loaded?;
        self.find_kernels(module, kernels)
            .and(call!(library, cuModuleUnload(module => Handle)))
            .and(destroyed)
    }
}

/// A cubin runs on its own major version, from its minor version up. One for `sm_90a` runs on that
/// version alone.
fn fits(architecture: &str, (major, minor): (c_int, c_int)) -> bool {
    let digits = architecture
        .trim_start_matches("sm_")
        .trim_end_matches(['a', 'f']);
    let Ok(number) = digits.parse::<c_int>() else {
        return false;
    };
    number / 10 == major
        && (number % 10 == minor || number % 10 < minor && !architecture.ends_with('a'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cubin_fits_its_own_family() {
        let fitting = [
            "sm_70", "sm_80", "sm_80a", "sm_86", "sm_86a", "sm_89", "sm_90",
        ]
        .into_iter()
        .filter(|name| super::fits(name, (8, 6)));
        assert!(fitting.eq(["sm_80", "sm_86", "sm_86a"]));
    }
}
