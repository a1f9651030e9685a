//! When an actor does its work: one pass at a time, and on a timer that can be set again.

use std::time::Duration;

use actix::prelude::*;

/// One pass at a time, and one more if any was asked for meanwhile.
#[derive(Default)]
pub(super) struct SingleFlight {
    is_running: bool,
    is_wanted_again: bool,
}

impl SingleFlight {
    /// False if a pass is running, whose [`Self::end`] will then ask for another.
    pub fn begin(&mut self) -> bool {
        self.is_wanted_again = std::mem::replace(&mut self.is_running, true);
        !self.is_wanted_again
    }

    /// Returns whether another pass is due.
    pub fn end(&mut self) -> bool {
        std::mem::take(self).is_wanted_again
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }
}

#[derive(Default)]
pub(super) struct ActorTimer(Option<SpawnHandle>);

impl ActorTimer {
    /// Replaces the earlier setting. With no `delay`, it only cancels that.
    pub fn set<A: Actor<Context = Context<A>>>(
        &mut self,
        delay: Option<Duration>,
        ctx: &mut Context<A>,
        action: impl FnOnce(&mut A, &mut Context<A>) + 'static,
    ) {
        let next = delay.map(|delay| ctx.run_later(delay, action));
        if let Some(earlier) = std::mem::replace(&mut self.0, next) {
            ctx.cancel_future(earlier);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_requests_during_a_pass_make_one_more() {
        let mut passes = SingleFlight::default();
        assert_eq!([(); 3].map(|()| passes.begin()), [true, false, false]);
        assert_eq!([passes.end(), passes.begin(), passes.end()], [true, true, false]);
    }
}
