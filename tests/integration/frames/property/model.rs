//! The order of play, worked out without the library.

/// What the documentation says comes next.
pub struct Model {
    pub order: Vec<Vec<usize>>,
    pub epoch: u64,
    pub is_reversed: bool,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub enum Place {
    Start,
    Sought(usize),
    Gave(usize),
}

impl Model {
    pub fn next(
        &mut self,
        looping: bool,
        order_of: impl Fn(u64) -> Vec<Vec<usize>>,
    ) -> Option<Vec<usize>> {
        let last = self.order.len().checked_sub(1)?;
        let [first, end] = if self.is_reversed { [last, 0] } else { [0, last] };
        let at = match self.place {
            Place::Start => first,
            Place::Sought(at) => at,
            Place::Gave(at) if at != end => {
                if self.is_reversed {
                    at - 1
                } else {
                    at + 1
                }
            }
            Place::Gave(_) => {
                self.epoch = looping.then_some(self.epoch + 1)?;
                self.order = order_of(self.epoch);
                first
            }
        };
        self.place = Place::Gave(at);
        Some(self.order[at].clone())
    }

    pub fn seek(&mut self, step: usize) -> Option<usize> {
        let starts = self.order.iter().map(|window| window[0]).enumerate();
        let (at, found) = starts.min_by_key(|&(_, start)| (start.abs_diff(step), start))?;
        self.place = Place::Sought(at);
        Some(found)
    }
}
