//! A port of workloads/persistent_map.c.

use std::rc::Rc;

const KEYS: usize = 1 << 15;
const VERSIONS: usize = 64;
const UPDATES_PER_VERSION: usize = 256;

type Map = Option<Rc<Node>>;

struct Node {
    left: Map,
    right: Map,
    key: usize,
    value: usize,
}

fn next_random(state: &mut u64) -> usize {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    (*state >> 33) as usize
}

fn with(map: &Map, key: usize, value: usize) -> Map {
    Some(Rc::new(match map.as_deref() {
        None => Node { left: None, right: None, key, value },
        Some(old) if key == old.key => Node { left: old.left.clone(), right: old.right.clone(), key, value },
        Some(old) if key < old.key => {
            Node { left: with(&old.left, key, value), right: old.right.clone(), ..*old }
        }
        Some(old) => Node { left: old.left.clone(), right: with(&old.right, key, value), ..*old },
    }))
}

fn find(mut map: &Map, key: usize) -> usize {
    while let Some(node) = map {
        if key == node.key {
            return node.value;
        }
        map = if key < node.key { &node.left } else { &node.right };
    }
    0
}

fn main() {
    let updates: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let (mut state, mut sum, mut map, mut versions) = (1, 0, None, vec![None; VERSIONS]);
    for i in 0..updates {
        map = with(&map, next_random(&mut state) % KEYS, i);
        if i % UPDATES_PER_VERSION == 0 {
            versions[i / UPDATES_PER_VERSION % VERSIONS] = map.clone();
        }
        if i % 8 == 0 {
            sum += find(&versions[i / 8 % VERSIONS], next_random(&mut state) % KEYS);
        }
    }
    println!("{sum}");
}
