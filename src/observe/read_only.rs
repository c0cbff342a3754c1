//! A connection to the store for looking only, beside the pipeline's.

use std::sync::Arc;

use super::{Observer, Part};
use crate::store::{Settings, Store, StoreError};

pub(super) struct ReadOnlyStore {
    settings: Settings,
    observer: Arc<Observer>,
    store: Option<Store>,
}

impl ReadOnlyStore {
    pub fn new(settings: Settings, observer: Arc<Observer>) -> Self {
        Self {
            settings,
            observer,
            store: None,
        }
    }

    /// Connects at the first use, and only once the pipeline has, which makes the tables.
    pub async fn store(&mut self) -> Result<&mut Store, StoreError> {
        if !self.observer.health().works(Part::Writes) {
            let cause = "the relay cannot reach the store; its log says why";
            return Err(StoreError::Unusable(cause.to_owned()));
        }
        let store = match self.store.take() {
            Some(store) => store,
            None => Store::open_existing(self.settings.clone()).await?,
        };
        let store = self.store.insert(store);
        if !store.is_current() {
            store.read_version().await?;
        }
        Ok(store)
    }

    pub async fn close(&mut self) {
        if let Some(store) = self.store.take() {
            store.close().await;
        }
    }
}
