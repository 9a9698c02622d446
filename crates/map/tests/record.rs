//! Records come back as they were written, and no bytes make the reader panic.

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rootward_map::Tags;
use rootward_map::abi::Run;
use rootward_map::record::{Error, Frame, Location, Number, Record, Register, Safepoint, StateValue, encode};

const SLOTS: u32 = 150;

fn function(most_safepoints: usize) -> impl Strategy<Value = (Frame, Vec<Safepoint>)> {
    let run =
        (0..999u32, 1..999u32, 1..9u32).prop_map(|(offset, count, stride)| Run { offset, count, stride });
    let frame = (0..3u32, vec(run, 0..3), proptest::option::of(0..99u32)).prop_map(
        |(pinning_slots, memory, dynamic_list)| Frame { slots: SLOTS, pinning_slots, memory, dynamic_list },
    );
    let register = prop_oneof![Just(Register::Stack), Just(Register::Frame), Just(Register::Base)];
    let location =
        (register, -2..2i32).prop_map(|(register, words)| Location { register, offset: words * 8 });
    let number = prop_oneof![
        prop_oneof![-1..2i64, any::<i64>(), Just(i64::MIN)].prop_map(Number::Constant),
        location.clone().prop_map(Number::Stored),
        location.clone().prop_map(Number::Address),
    ];
    let value =
        (proptest::option::of(0..2u32), number).prop_map(|(root, number)| StateValue { root, number });
    let site = (location, btree_set(0..SLOTS, 0..40), proptest::option::of(vec(value, 0..4)));
    let safepoints =
        (btree_map(1..100_000u32, site, 0..most_safepoints), any::<bool>()).prop_map(|(all, keeps_state)| {
            let safepoint = |(offset, (location, live, state))| Safepoint {
                offset,
                location,
                live: FromIterator::from_iter(live),
                state: Option::filter(state, |_| keeps_state),
            };
            all.into_iter().map(safepoint).collect()
        });
    (frame, safepoints)
}

fn read(bytes: &[u8]) -> Result<(Frame, Vec<Safepoint>), Error> {
    let record = Record::parse(bytes)?;
    let mut safepoints = Vec::new();
    record.for_each(|safepoint| safepoints.push(safepoint.clone()))?;
    Ok((record.frame, safepoints))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_record_round_trips((frame, safepoints) in function(600)) {
        let bytes = encode(&frame, &safepoints).unwrap();
        prop_assert_eq!(read(&bytes).unwrap(), (frame, safepoints.clone()));
        let record = Record::parse(&bytes).unwrap();
        for offset in safepoints.iter().step_by(51).flat_map(|safepoint| [safepoint.offset, safepoint.offset + 1]) {
            let expected = safepoints.iter().find(|safepoint| safepoint.offset == offset);
            prop_assert_eq!(record.find(offset).unwrap(), expected.cloned());
        }
    }

    #[test]
    fn damage_is_refused_or_stays_inside_the_frame((frame, safepoints) in function(8)) {
        let bytes = encode(&frame, &safepoints).unwrap();
        prop_assert_eq!(read(&bytes[..bytes.len() - 1]), Err(Error::Damaged));
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            if let Ok((frame, safepoints)) = read(&damaged) {
                prop_assert!(safepoints.iter().flat_map(|at| at.live.iter()).all(|slot| slot < frame.slots));
            }
        }
    }
}

#[test]
fn a_newer_format_is_named() {
    assert_eq!(read(&[3, 0, 0, 0]), Err(Error::Newer(3)));
}

#[test]
fn tags_tell_references_from_immediates() {
    let low: Tags = "low:3, 1".parse().unwrap();
    assert_eq!((low.address(0x1003), low.address(0x1000)), (Some(0x1000), None));
    assert_eq!(low.to_string(), "low:1,3");
    let nan: Tags = "nan:0x7ffd".parse().unwrap();
    assert_eq!((nan.address(0x7ffd_0000_0000_1000), nan.address(0x1000)), (Some(0x1000), None));
    assert_eq!(Tags::default().address(0x1003), Some(0x1003));
    for wrong in ["", "low", "low:", "low:8", "nan:0x10000", "high:1"] {
        assert!(wrong.parse::<Tags>().is_err(), "{wrong}");
    }
}
