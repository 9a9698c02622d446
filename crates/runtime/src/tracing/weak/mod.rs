//! Weak processing: the order in which a trace settles ephemerons and finalizers.

mod finalizers;

pub use self::finalizers::Finalizers;
use super::tracer::Trace;

/// Finishes a pass whose roots have been visited. Unreached objects with finalizers are revived
/// before weak references are cleared, so that those still resolve inside a finalizer.
pub fn complete(trace: &mut impl Trace, finalizers: &mut Finalizers, young_only: bool) {
    transitive_closure(trace);
    finalizers.queue_unreached(trace, young_only);
    transitive_closure(trace);
    for ephemeron in trace.ephemerons().take_waiting() {
        ephemeron.slot(0).set(0);
        ephemeron.slot(1).set(0);
    }
}

fn transitive_closure(trace: &mut impl Trace) {
    trace.drain();
    while let Some(ephemeron) = trace.ephemerons().found.pop() {
        match trace.referent(ephemeron.slot(0).get()).filter(|&key| !trace.is_reached(key)) {
            Some(key) => trace.ephemerons().await_key(ephemeron, key),
            None => {
                trace.visit_field(ephemeron.slot(0));
                trace.visit_field(ephemeron.slot(1));
                trace.drain();
            }
        }
    }
}
