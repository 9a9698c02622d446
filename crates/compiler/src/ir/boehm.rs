//! What becomes of each name of Boehm's headers under `--references=all`. The names here lack their `GC_`.

use rootward_map::abi::symbol::BOEHM_PREFIX;

use crate::llvm::Value;

/// The runtime has a function for each of these.
const SUPPLIED: &str = "
    abort_on_oom add_roots base call_with_alloc_lock call_with_gc_active call_with_stack_base
    calloc_explicitly_typed clear_exclusion_table collect_a_little disable do_blocking enable end_stubborn_change
    exclude_static_roots expand_hp free gcollect general_register_disappearing_link get_bytes_since_gc
    get_finalize_on_demand get_finalizer_notifier get_free_bytes get_free_space_divisor get_full_gc_total_time
    get_gc_no get_heap_size get_heap_usage_safe get_memory_use get_oom_fn get_prof_stats get_stack_base
    get_time_limit get_total_bytes get_unmapped_bytes get_version get_warn_proc ignore_warn_proc init
    invoke_finalizers is_disabled is_heap_ptr is_init_called make_descriptor malloc malloc_atomic
    malloc_atomic_uncollectable malloc_explicitly_typed malloc_uncollectable memalign move_disappearing_link
    move_long_link posix_memalign pthread_create pthread_exit pthread_join ptr_store_and_dirty realloc
    register_disappearing_link register_finalizer register_finalizer_ignore_self register_finalizer_no_order
    register_long_link register_my_thread remove_roots same_obj set_finalize_on_demand set_finalizer_notifier
    set_free_space_divisor set_full_freq set_manual_vdb_allowed set_max_heap_size set_oom_fn set_time_limit
    set_warn_proc should_invoke_finalizers size strdup strndup try_to_collect unregister_disappearing_link unregister_long_link";

/// Each function with those that mean no more than it does here.
const SAME: [(&str, &str); 9] = [
    // A list of one object is all that a caller of `malloc_many` may count on.
    ("malloc", "malloc_ignore_off_page malloc_stubborn malloc_many malloc_replacement"),
    ("malloc_atomic", "malloc_atomic_ignore_off_page"),
    ("malloc_explicitly_typed", "malloc_explicitly_typed_ignore_off_page"),
    ("realloc", "realloc_replacement"),
    ("gcollect", "gcollect_and_unmap"),
    ("get_heap_size", "get_obtained_from_os_bytes"),
    ("register_my_thread", "unregister_my_thread"),
    // What these ask for is always so. The arguments of any call stay alive, which is all that `noop1` is for.
    (
        "init",
        "allow_register_threads atfork_child atfork_parent atfork_prepare change_stubborn enable_incremental noop1
         register_displacement set_all_interior_pointers set_dont_precollect set_force_unmap_on_gcollect
         set_handle_fork set_java_finalization set_no_dls start_mark_threads
         start_performance_measurement",
    ),
    ("is_init_called", "get_all_interior_pointers get_java_finalization is_incremental_mode thread_is_registered"),
];

/// The C library's own functions serve for these.
const LIBRARY: &str = "dlopen pthread_cancel pthread_detach pthread_sigmask";

/// Each remedy with the names that it is for. `get_` and `set_` are left out, as most are variables too.
const REFUSED: [(&str, &str); 10] = [
    (
        "rootward_fiber_switch, which makes a stack's frames roots",
        "stackbottom my_stackbottom register_altstack push_other_roots",
    ),
    (
        "GC_add_roots and GC_remove_roots",
        "clear_roots push_all push_all_eager push_conditional push_finalizer_structures is_tmp_root
         register_has_static_roots_callback",
    ),
    (
        "GC_malloc_explicitly_typed, or rootward_shape_traced",
        "new_kind new_kind_inner new_proc new_proc_inner new_free_list new_free_list_inner mark_and_push
         generic_malloc generic_malloc_ignore_off_page generic_malloc_uncollectable generic_or_special_malloc
         generic_malloc_many malloc_kind malloc_kind_global kind_and_size init_gcj_malloc gcj_malloc
         gcj_malloc_ignore_off_page gcj_kind gcj_debug_kind register_describe_type_fn",
    ),
    (
        "GC_register_finalizer_no_order",
        "register_finalizer_unreachable init_finalized_malloc finalized_malloc register_disclaim_proc
         await_finalize_proc finalize_all allocd_bytes_per_finalizer",
    ),
    (
        "a disappearing link or rootward_weak_new",
        "is_marked mark_bit clear_mark_bit toggleref_func toggleref_add enumerate_reachable_objects_inner",
    ),
    (
        "ROOTWARD_LOG=1 or rootward_stat",
        "on_heap_resize on_collection_event on_thread_event start_callback dump dump_named dump_regions
         dump_finalization print_trace log_fd non_gc_bytes expl_freed_bytes_since_gc prof_stats_unsafe size_map_at
         find_leak abort_func",
    ),
    (
        "GC_disable, or GC_call_with_alloc_lock",
        "alloc_lock alloc_unlock stop_world_external start_world_external suspend_thread resume_thread
         is_thread_suspended stop_func disable_automatic_collection dont_gc",
    ),
    (
        "ROOTWARD_GROWTH, ROOTWARD_MAX_HEAP, ROOTWARD_PAUSE_TARGET or ROOTWARD_GC_THREADS",
        "dont_expand use_entire_heap full_freq max_retries time_limit_tv min_bytes_allocd rate max_prior_attempts
         markers_count parallel start_incremental_collection incremental_protection_needs",
    ),
    (
        "GC_base or GC_is_heap_ptr",
        "pre_incr post_incr is_visible is_valid_displacement least_plausible_heap_addr greatest_plausible_heap_addr",
    ),
    (
        "nothing: Rootward sends no signals, maps no executable memory and needs no such step",
        "suspend_signal thr_restart_signal pages_executable deinit clear_stack use_threads_discovery",
    ),
];

pub enum Fate {
    /// The symbol that stands for it.
    Supplied(String),
    /// What to use instead.
    Refused(String),
}

fn lists(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|listed| listed == name)
}

fn supplier(name: &str) -> Option<String> {
    let own = SAME.iter().find(|(_, others)| lists(others, name)).map_or(name, |same| same.0);
    let library = || lists(LIBRARY, name).then(|| name.to_owned());
    lists(SUPPLIED, own).then(|| format!("{BOEHM_PREFIX}{own}")).or_else(library)
}

/// The fate of a declaration, if it is one of Boehm's. Other names that start with `GC_` are the program's own.
pub fn fate(global: Value) -> Option<Fate> {
    let name = global.name();
    if name == "_Z18GC_throw_bad_allocv" && global.is_declaration() {
        // `gc_cpp.h` calls this of `libgccpp`, which would bring Boehm's collector with it.
        return Some(Fate::Supplied("_ZSt17__throw_bad_allocv".to_owned()));
    }
    if name == "dl_iterate_phdr" && global.is_declaration() {
        return Some(Fate::Supplied(format!("{BOEHM_PREFIX}{name}")));
    }
    let name = name.strip_prefix("GC_").filter(|_| global.is_declaration())?;
    // The functions of `GC_DEBUG` take a source location after the usual arguments.
    let name = name.strip_prefix("debug_").unwrap_or(name);
    if let Some(symbol) = supplier(name).filter(|_| global.is_function()) {
        return Some(Fate::Supplied(symbol));
    }
    let stem = name.strip_prefix("get_").or(name.strip_prefix("set_")).unwrap_or(name);
    let accessors =
        ["get", "set"].map(|verb| format!("{verb}_{stem}")).into_iter().filter(|it| supplier(it).is_some());
    let accessors = Vec::from_iter(accessors.map(|accessor| format!("GC_{accessor}"))).join(" or ");
    let remedy = REFUSED.iter().find(|(_, names)| lists(names, stem)).map(|refused| refused.0.to_owned());
    remedy.or(Some(accessors).filter(|it| !it.is_empty())).map(Fate::Refused)
}

/// Whether a function of the runtime is one of those that give new memory.
pub fn allocates(symbol: &str) -> bool {
    symbol.strip_prefix(BOEHM_PREFIX).is_some_and(|name| name.contains("alloc") && !name.contains("lock"))
}
