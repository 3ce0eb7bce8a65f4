//! A bounded set of connections. When it is full, the one that has been idle longest makes way.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;

const PAUSE: Duration = Duration::from_millis(25);

pub trait Connection {
    /// Whether something goes through it that holds no reference to it.
    fn is_pinned(&self) -> bool;
    async fn is_alive(&self) -> bool;
}

pub struct Pool<K, C> {
    most: usize,
    /// The last to be used comes last.
    open: RefCell<VecDeque<(K, Rc<C>)>>,
    opening: RefCell<Vec<K>>,
}

/// A place for a connection that is being opened, until that ends or is dropped.
struct Place<'a, K: Eq>(&'a RefCell<Vec<K>>, &'a K);

impl<K: Eq> Drop for Place<'_, K> {
    fn drop(&mut self) {
        self.0.borrow_mut().retain(|key| key != self.1);
    }
}

impl<K: Clone + Eq, C: Connection> Pool<K, C> {
    pub fn new(most: usize) -> Self {
        Self { most, open: RefCell::default(), opening: RefCell::default() }
    }

    /// The connection for `key`, made anew if there is none, or the last has been lost.
    pub async fn get<E>(&self, key: &K, open: impl Future<Output = Result<C, E>>) -> Result<Rc<C>, E> {
        let _place = loop {
            if let Some(connection) = self.touch(key) {
                if connection.is_alive().await {
                    return Ok(connection);
                }
                self.open.borrow_mut().retain(|(_, own)| !Rc::ptr_eq(own, &connection));
            } else if let Some(place) = self.reserve(key) {
                break place;
            } else {
                sleep(PAUSE).await;
            }
        };
        let connection = Rc::new(open.await?);
        self.open.borrow_mut().push_back((key.clone(), connection.clone()));
        Ok(connection)
    }

    pub fn close(&self, is_closed: impl Fn(&K) -> bool) {
        self.open.borrow_mut().retain(|(key, _)| !is_closed(key));
    }

    /// Whether half of the places are in use.
    pub fn is_crowded(&self) -> bool {
        let busy = self.open.borrow().iter().filter(|(_, connection)| !is_idle(connection)).count();
        2 * (busy + self.opening.borrow().len()) >= self.most
    }

    fn touch(&self, key: &K) -> Option<Rc<C>> {
        let mut open = self.open.borrow_mut();
        let index = open.iter().position(|(own, _)| own == key)?;
        let entry = open.remove(index)?;
        open.push_back(entry);
        open.back().map(|(_, connection)| connection.clone())
    }

    fn reserve<'a>(&'a self, key: &'a K) -> Option<Place<'a, K>> {
        let (mut open, mut opening) = (self.open.borrow_mut(), self.opening.borrow_mut());
        if opening.contains(key) {
            return None;
        }
        if open.len() + opening.len() >= self.most {
            let idlest = open.iter().position(|(_, connection)| is_idle(connection))?;
            open.remove(idlest);
        }
        opening.push(key.clone());
        Some(Place(&self.opening, key))
    }
}

fn is_idle(connection: &Rc<impl Connection>) -> bool {
    Rc::strong_count(connection) == 1 && !connection.is_pinned()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;

    use super::*;

    /// Each holds the counter, so its reference count says how many are open.
    struct Fake(usize, Rc<Cell<usize>>);

    impl Connection for Fake {
        fn is_pinned(&self) -> bool {
            self.0 == 0
        }

        async fn is_alive(&self) -> bool {
            true
        }
    }

    #[tokio::test(start_paused = true)]
    async fn many_hosts_share_few_connections_and_a_tunnel_stays() {
        let (pool, opened) = (Pool::new(4), Rc::new(Cell::new(0)));
        let call = async |host: usize| {
            let open = async {
                sleep(PAUSE).await;
                opened.set(opened.get() + 1);
                Ok::<_, ()>(Fake(host, opened.clone()))
            };
            let connection = pool.get(&host, open).await.unwrap();
            assert!(connection.0 == host && Rc::strong_count(&connection.1) <= 5);
            sleep(4 * PAUSE).await;
        };
        join_all([0, 0, 0].map(&call)).await;
        assert_eq!(opened.get(), 1);
        join_all((1..=50).map(&call)).await;
        call(0).await;
        assert_eq!(opened.get(), 51);
    }
}
