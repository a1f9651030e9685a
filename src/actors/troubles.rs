//! What is wrong with this node right now, posted in the state folder for `lancio health`.

use std::cell::RefCell;
use std::rc::Rc;

use crate::folder::{Doorbell, Post};

#[derive(Clone)]
pub(super) struct Troubles(Rc<Board>);

struct Board {
    doorbell: Rc<Doorbell>,
    lines: RefCell<Vec<String>>,
}

/// Stands until it is dropped.
pub(super) struct Trouble {
    board: Rc<Board>,
    line: String,
}

impl Troubles {
    pub fn new(doorbell: Rc<Doorbell>) -> Self {
        Self(Rc::new(Board { doorbell, lines: RefCell::default() }))
    }

    pub fn count_restart(&self) {
        self.0.doorbell.count_restart();
    }

    pub fn raise(&self, text: &str) -> Trouble {
        let line = crate::log::printable(text).into_owned();
        self.0.change(|lines| lines.push(line.clone()));
        Trouble { board: self.0.clone(), line }
    }
}

impl Board {
    fn change(&self, change: impl FnOnce(&mut Vec<String>)) {
        let mut lines = self.lines.borrow_mut();
        change(&mut lines);
        self.doorbell.post(Post::Troubles, &lines.join("\n"));
    }
}

impl Drop for Trouble {
    fn drop(&mut self) {
        self.board.change(|lines| lines.retain(|line| *line != self.line));
    }
}
