//! The one place where the runtime's functions get their C names.

/// Defines C functions, and `symbols()`, which lists them. With `$feature` they are exported, each as
/// `$prefix` and its name.
///
/// What is exported is a jump, whose target in `JUMPS` a library may change to another copy's function.
/// The function itself has the suffix `.direct`, and our linker gives an executable that in the jump's place.
/// A portable target has one copy, and no jumps.
macro_rules! exports {
    (
        feature = $feature:literal, prefix = $prefix:literal;
        $($(#[$($attribute:tt)*])* extern $convention:literal fn $name:ident $parameters:tt $(-> $result:ty)? $body:block)*
    ) => {
        $(
            $(#[$($attribute)*])*
            #[cfg_attr(all(feature = $feature, not(portable)), unsafe(export_name = concat!($prefix, stringify!($name), ".direct")))]
            #[cfg_attr(all(feature = $feature, portable), unsafe(export_name = concat!($prefix, stringify!($name))))]
            pub unsafe extern $convention fn $name $parameters $(-> $result)? $body
        )*

        pub fn symbols() -> Vec<(&'static str, usize)> {
            vec![$((concat!($prefix, stringify!($name)), $name as *const () as usize)),*]
        }

        #[cfg(all(feature = $feature, not(portable)))]
        pub static JUMPS: &[(&str, &std::sync::atomic::AtomicPtr<()>)] = &[$({
            static TARGET: std::sync::atomic::AtomicPtr<()> = std::sync::atomic::AtomicPtr::new($name as *mut ());
            #[unsafe(naked)]
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            extern "C" fn jump() {
                rootward_platform::jump_through!(TARGET, hiding: $name)
            }
            (concat!($prefix, stringify!($name)), &TARGET)
        }),*];
    };
}
