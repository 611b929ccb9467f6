//! The settings that name the cache and the shared stores.

use crate::layers::Layers;
use crate::value::{Origin, SettingsError, home_folder};
use crate::variables::{DIR, REMOTE};
use kfarm_cache::shared::Place;
use std::path::PathBuf;

impl Layers {
    pub(crate) fn cache_folder(&self) -> Result<Option<PathBuf>, SettingsError> {
        match self.get(&DIR) {
            Some(value) if value.text.to_string_lossy().contains("://") => {
                Err(SettingsError::UrlForFolder(value.origin.spell(&DIR)))
            }
            value => Ok(value.map(|value| value.text.clone().into())),
        }
    }

    pub(crate) fn shared_stores(&self) -> Result<Vec<Place>, SettingsError> {
        let Some(value) = self.get(&REMOTE) else {
            return Ok(Vec::new());
        };
        let name = value.origin.spell(&REMOTE);
        let text = value.text.to_string_lossy();
        let mut places = Vec::new();
        for (number, word) in (1..).zip(
            text.split(',')
                .map(str::trim)
                .filter(|word| !word.is_empty()),
        ) {
            let place = Place::parse(&shellexpand::tilde_with_context(word, home_folder));
            let place =
                place.map_err(|cause| SettingsError::BadStore(name.clone(), number, cause))?;
            if place.has_credentials() && value.origin != Origin::Environment {
                return Err(SettingsError::Secret(
                    format!("the password of {name}"),
                    REMOTE.name,
                ));
            }
            places.push(place);
        }
        Ok(places)
    }
}
