//! Chooses the allocations to sample. Of each *interval* of so many bytes, one byte is chosen at random, and the
//! allocation that has it stands for the whole interval. So no pattern of the program's can skew the estimates,
//! and their sum is right to within one interval, which sampling at independent distances would not give.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub struct Countdown {
    /// How many bytes come before the next chosen one.
    pub left: usize,
    /// From that one to the end of its interval.
    rest: usize,
    interval: usize,
}

/// Wang Yi's `wyrand`. Its seed is fixed, so a program with one thread has the same profile in every run.
fn random_below(bound: usize) -> usize {
    static STATE: AtomicU64 = AtomicU64::new(0);
    let state = STATE.fetch_add(0x2d35_8dcc_aa6c_78a5, Relaxed).wrapping_add(0x2d35_8dcc_aa6c_78a5);
    let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
    ((u128::from(product as u64 ^ (product >> 64) as u64) * bound as u128) >> 64) as usize
}

impl Countdown {
    pub fn new(interval: usize) -> Self {
        let left = random_below(interval);
        Self { left, rest: interval - left, interval }
    }

    /// Counts an allocation, and returns how many bytes it stands for. That is zero unless it is to be sampled.
    pub fn pass(&mut self, mut bytes: usize) -> usize {
        let mut weight = 0;
        if bytes > self.left {
            // So many intervals lie wholly within a large allocation, wherever it starts.
            weight = (bytes / self.interval).saturating_sub(2) * self.interval;
            bytes -= weight;
        }
        while bytes > self.left {
            let next = Self::new(self.interval);
            (self.left, self.rest) = (self.left + self.rest + next.left, next.rest);
            weight += self.interval;
        }
        self.left -= bytes;
        weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_as_long_as_the_interval_is_estimated_fairly() {
        let (mut countdown, sizes, mut estimates) = (Countdown::new(1024), [24, 200, 800, 10 << 10], [0; 4]);
        for _ in 0..200_000 {
            (0..4).for_each(|index| estimates[index] += countdown.pass(sizes[index]));
        }
        assert!(estimates.iter().sum::<usize>().abs_diff(200_000 * sizes.iter().sum::<usize>()) <= 1024);
        for (size, estimate) in sizes.into_iter().zip(estimates) {
            assert!(estimate.abs_diff(200_000 * size) < 200_000 * size / 15, "{size}: {estimates:?}");
        }
    }
}
