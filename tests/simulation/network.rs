//! What can become of a transaction between a host and the store.

use crate::store::{Result, StoreError};
use crate::time::Time;
use fastrand::Rng;

use super::store::Store;
use super::world::seconds;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quality {
    Sound,
    Flaky,
    Cut,
}

/// A transaction that its sender has given up on, and that lands all the same.
pub struct Late {
    pub lands: Time,
    pub work: Box<dyn FnOnce(&mut Store)>,
}

pub struct Link<'a> {
    pub quality: Quality,
    pub store: &'a mut Store,
    pub late: &'a mut Vec<Late>,
    pub dice: &'a mut Rng,
}

impl Link<'_> {
    pub fn read<T>(&mut self, work: impl FnOnce(&Store) -> T) -> Result<T> {
        match self.quality {
            Quality::Cut => Err(no_answer()),
            Quality::Flaky if self.dice.u8(..4) == 0 => Err(no_answer()),
            _ => Ok(work(self.store)),
        }
    }

    pub fn write<T>(&mut self, work: impl FnOnce(&mut Store) -> Result<T> + 'static) -> Result<T> {
        match (self.quality, self.dice.u8(..8)) {
            (Quality::Cut, _) | (Quality::Flaky, 0) => {}
            (Quality::Flaky, 1) => drop(work(self.store)),
            (Quality::Flaky, 2) => self.late.push(Late {
                lands: self.store.now + seconds(self.dice, 1..10),
                work: Box::new(|store| drop(work(store))),
            }),
            _ => return work(self.store),
        }
        Err(no_answer())
    }
}

fn no_answer() -> StoreError {
    StoreError::Unavailable("no answer".into())
}
