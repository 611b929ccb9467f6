//! Keeps a program to its own code, whatever its words and its files ask of it.

use kfarm_compiler::parts::GCC_PCH_MAGIC;
use kfarm_inputs::{Scope, starts_with};
use kfarm_watch::{Call, Event, Guide, Watch};
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Arc;

struct Warden {
    scope: Scope,
    /// The program, any helper, and their libraries.
    own_code: Vec<PathBuf>,
    has_started: bool,
    /// The loader has done its work, and the program's own code runs.
    is_loaded: bool,
    refusal: Option<String>,
}

/// Tells what a program was refused.
pub(super) struct Refusals(Arc<Mutex<Warden>>);

impl Warden {
    /// The loader's paths are this machine's, and a relative one starts among the client's files.
    fn may_load(&self, path: &Path) -> bool {
        let is_own = |real: PathBuf| self.own_code.contains(&real);
        if path.is_absolute()
            && (path.ends_with("etc/ld.so.cache") || path == "/etc/ld.so.preload")
            && !self.is_loaded
        {
            return true;
        }
        let folder = self.scope.place_of(".".as_ref()).unwrap_or_default();
        folder
            .join(path)
            .canonicalize()
            .map_or(!self.is_loaded, is_own)
    }

    fn judge(&mut self, event: &Event<'_>) -> Option<String> {
        self.is_loaded |= event.program.is_some() && !event.by_loader;
        match &event.call {
            Call::Execute(..) if !std::mem::replace(&mut self.has_started, true) => None,
            Call::Execute(path, _) if self.scope.program_for(path).is_some() => {
                self.is_loaded = false;
                None
            }
            Call::Execute(path, _) => Some(format!("start {}", path.display())),
            Call::Read(path) if event.by_loader => {
                (!self.may_load(path)).then(|| format!("load {}", path.display()))
            }
            Call::Stat(_) | Call::Test(_) | Call::ReadLink(_) => None,
            Call::Read(path) => {
                let is_code = self
                    .scope
                    .place_of(path)
                    .is_some_and(|place| starts_with(&place, GCC_PCH_MAGIC));
                is_code.then(|| format!("load the precompiled header {}", path.display()))
            }
            Call::Overwrite(_)
            | Call::Create(_)
            | Call::Update(_)
            | Call::Rename { .. }
            | Call::Remove(_)
                if !event.by_loader =>
            {
                None
            }
            Call::List(_) | Call::ShowsVariables | Call::Variable(_) | Call::LocalTime => None,
            Call::Connect(_) => Some("talk to another program".to_owned()),
            _ => Some("make a call that could reach the agent's files".to_owned()),
        }
    }
}

/// The watch for one run of a part.
pub(super) fn guard(watch: &Watch, scope: &Scope, own_code: &[PathBuf]) -> (Watch, Refusals) {
    let warden = Arc::new(Mutex::new(Warden {
        scope: scope.clone(),
        own_code: own_code
            .iter()
            .flat_map(|path| path.canonicalize())
            .collect(),
        has_started: false,
        is_loaded: false,
        refusal: None,
    }));
    let refusals = Refusals(warden.clone());
    let watch = watch.clone().refusing(move |event| {
        let mut warden = warden.lock();
        let refusal = warden.judge(event);
        refusal
            .map(|refusal| warden.refusal.get_or_insert(refusal).clone())
            .is_some()
    });
    (watch, refusals)
}

impl Refusals {
    pub fn first(&self) -> Option<String> {
        self.0.lock().refusal.clone()
    }
}
