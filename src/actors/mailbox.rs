//! An actor's address that outlives the actor. What is sent to an `actix::Addr` is lost if the
//! actor is down; here it waits for the successor.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use actix::prelude::*;
use tokio::sync::Notify;

/// Carries no data: the receiver rereads what it depends on. So any number of them count as one.
#[derive(Message)]
#[rtype("()")]
pub(super) struct Wake;

pub(super) struct Mailbox<M = Wake>(Rc<RefCell<MailboxContents<M>>>);

struct MailboxContents<M> {
    messages: VecDeque<M>,
    is_woken: bool,
    receiver: Option<Waker>,
}

impl<M: 'static> Mailbox<M> {
    pub fn send(&self, message: M) {
        self.add(|contents| contents.messages.push_back(message));
    }

    /// The [`Wake`] comes after all the messages that wait.
    pub fn wake(&self) {
        self.add(|contents| contents.is_woken = true);
    }

    /// Delivers to this actor for as long as it lives, and wakes it for a start.
    pub fn attach<A>(&self, ctx: &mut Context<A>)
    where
        A: Actor<Context = Context<A>>,
        Self: ActorFuture<A, Output = ()>,
    {
        self.wake();
        ctx.spawn(self.clone());
    }

    /// Lets another thread, or a module that knows no actors, wake this one.
    pub fn wake_on<A: Actor<Context = Context<A>>>(
        &self,
        event: Arc<Notify>,
        ctx: &mut Context<A>,
    ) {
        let mailbox = self.clone();
        ctx.spawn(fut::wrap_future(async move {
            loop {
                event.notified().await;
                mailbox.wake();
            }
        }));
    }

    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    fn add(&self, add: impl FnOnce(&mut MailboxContents<M>)) {
        let mut contents = self.0.borrow_mut();
        add(&mut contents);
        if let Some(receiver) = contents.receiver.take() {
            receiver.wake();
        }
    }
}

/// A message leaves the queue only as its handler is called, so a crash loses no other.
impl<A, M: Message> ActorFuture<A> for Mailbox<M>
where
    A: Actor<Context = Context<A>> + Handler<M, Result = ()> + Handler<Wake, Result = ()>,
{
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut A,
        ctx: &mut Context<A>,
        task: &mut task::Context<'_>,
    ) -> Poll<()> {
        self.0.borrow_mut().receiver = Some(task.waker().clone());
        // What the handlers add waits for the next turn.
        let waiting = self.0.borrow().messages.len();
        for message in std::iter::from_fn(|| self.0.borrow_mut().messages.pop_front()).take(waiting)
        {
            Handler::<M>::handle(actor, message, ctx);
        }
        let is_empty = self.0.borrow().messages.is_empty();
        if is_empty && std::mem::take(&mut self.0.borrow_mut().is_woken) {
            Handler::<Wake>::handle(actor, Wake, ctx);
        }
        Poll::Pending
    }
}

impl<M> Clone for Mailbox<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> Default for Mailbox<M> {
    fn default() -> Self {
        let contents =
            MailboxContents { messages: VecDeque::new(), is_woken: false, receiver: None };
        Self(Rc::new(RefCell::new(contents)))
    }
}
