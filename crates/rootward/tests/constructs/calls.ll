%Big = type { REF, i64, double, i64, i64, i128, REF, [9 x i64] }

declare void @qsort(ptr, i64, i64, ptr)

define %Big @big(REF %one) noinline {
  %other = call REF @new(i64 2)
  %half = insertvalue %Big zeroinitializer, REF %one, 0
  %whole = insertvalue %Big %half, REF %other, 6
  ret %Big %whole
}

define i64 @check_big_result_of_an_invoke() personality ptr @__gcc_personality_v0 {
entry:
  %one = call REF @new(i64 40)
  %big = invoke %Big @big(REF %one) to label %done unwind label %pad
done:
  call void @collect()
  %other = extractvalue %Big %big, 6
  %sum = call i64 @sum(REF %one, REF %other)
  ret i64 %sum
pad:
  %caught = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %caught
}

define i256 @wide_integer() noinline {
  call void @collect()
  %two = load volatile i64, ptr @two
  %wide = zext i64 %two to i256
  %high = shl i256 %wide, 190
  ret i256 %high
}

define <16 x double> @wide_vector() noinline {
  call void @collect()
  %two = load volatile i64, ptr @two
  %real = uitofp i64 %two to double
  %lanes = insertelement <16 x double> zeroinitializer, double %real, i32 15
  ret <16 x double> %lanes
}

define {} @nothing() noinline {
  call void @collect()
  ret {} zeroinitializer
}

define { i8, i1, i16 } @three_small() noinline {
  call void @collect()
  %two = load volatile i16, ptr @two
  %fields = insertvalue { i8, i1, i16 } zeroinitializer, i16 %two, 2
  ret { i8, i1, i16 } %fields
}

define i64 @check_results_of_odd_types() {
  %object = call REF @new(i64 36)
  %integer = call i256 @wide_integer()
  %lanes = call <16 x double> @wide_vector()
  call {} @nothing()
  %fields = call { i8, i1, i16 } @three_small()
  %low = lshr i256 %integer, 190
  %a = trunc i256 %low to i64
  %real = extractelement <16 x double> %lanes, i32 15
  %b = fptoui double %real to i64
  %short = extractvalue { i8, i1, i16 } %fields, 2
  %c = zext i16 %short to i64
  %d = load i64, REF %object
  %ab = add i64 %a, %b
  %cd = add i64 %c, %d
  %sum = add i64 %ab, %cd
  ret i64 %sum
}

define i64 @closure_body(ptr nest %code, REF %environment) noinline {
  call void @collect()
  %number = load i64, REF %environment
  ret i64 %number
}

define { REF, ptr } @closure() noinline {
  %environment = call REF @new(i64 42)
  %closure = insertvalue { REF, ptr } { REF null, ptr @closure_body }, REF %environment, 0
  ret { REF, ptr } %closure
}

define i64 @check_closure_with_the_front_ends_own_bundles() {
  %closure = call { REF, ptr } @closure()
  %environment = extractvalue { REF, ptr } %closure, 0
  call void @collect() [ "language-roots"(REF %environment, i32 7), "deopt"(i64 1, REF %environment) ]
  %code = extractvalue { REF, ptr } %closure, 1
  %number = call i64 %code(ptr nest %code, REF %environment)
  ret i64 %number
}

define { REF, i64 } @closure_of_numbers() noinline {
  %environment = call REF @new(i64 42)
  %closure = insertvalue { REF, i64 } { REF null, i64 ptrtoint (ptr @closure_body to i64) }, REF %environment, 0
  ret { REF, i64 } %closure
}

define i64 @check_callee_from_a_field_that_is_a_number() {
  %closure = call { REF, i64 } @closure_of_numbers()
  %environment = extractvalue { REF, i64 } %closure, 0
  %address = extractvalue { REF, i64 } %closure, 1
  %code = inttoptr i64 %address to ptr
  %number = call i64 %code(ptr nest null, REF %environment)
  %again = load i64, REF %environment
  %both = and i64 %number, %again
  ret i64 %both
}

define tailcc i64 @few(REF %object, i64 %rounds) noinline {
entry:
  %finished = icmp eq i64 %rounds, 0
  br i1 %finished, label %done, label %again
done:
  call void @collect()
  %number = load i64, REF %object
  ret i64 %number
again:
  %result = musttail call tailcc i64 @many(i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 %rounds, i64 1, REF %object)
  ret i64 %result
}

define tailcc i64 @many(i64, i64, i64, i64, i64, i64, i64, i64, i64 %rounds, i64 %step, REF %object) noinline {
entry:
  %fewer = sub i64 %rounds, %step
  %is_late = icmp ult i64 %fewer, 3
  br i1 %is_late, label %late, label %again
late:
  call void @collect()
  br label %again
again:
  %result = tail call tailcc i64 @few(REF %object, i64 %fewer)
  ret i64 %result
}

define i64 @check_tail_calls_that_move_the_stack() {
  %one = call REF @new(i64 40)
  %other = call REF @new(i64 2)
  %a = call tailcc i64 @few(REF %one, i64 3000000)
  %b = load i64, REF %other
  %sum = add i64 %a, %b
  ret i64 %sum
}

define i32 @compare(ptr %one, ptr %other) {
  call void @collect()
  %a = load i64, ptr %one
  %b = load i64, ptr %other
  %difference = sub i64 %a, %b
  %order = trunc i64 %difference to i32
  ret i32 %order
}

define i64 @check_sorting_a_heap_array_with_a_comparator_that_collects() {
  %array = call REF @rootward_alloc_bytes(i64 24)
  store [3 x i64] [i64 50, i64 42, i64 60], REF %array
  %raw = addrspacecast REF %array to ptr
  call void @qsort(ptr %raw, i64 3, i64 8, ptr @compare)
  %least = load i64, REF %array
  ret i64 %least
}

define i64 @check_assembly_passes_a_reference_through() {
  %object = call REF @new(i64 42)
  %same = call REF asm "", "=r,0"(REF %object)
  call void @collect()
  %number = load i64, REF %same
  ret i64 %number
}

define preserve_mostcc void @preserving() noinline {
  call void @collect()
  ret void
}

define fastcc i64 @fast(REF %one, double, double, i64, i64, i64, i64, i64, i64, i64, i64, REF %other) noinline {
  call preserve_mostcc void @preserving()
  %sum = call i64 @sum(REF %one, REF %other)
  ret i64 %sum
}

define i64 @check_other_conventions() sspreq {
  %one = call REF @new(i64 40)
  %other = call REF @new(i64 2)
  %sum = call fastcc i64 @fast(REF %one, double 0.0, double 0.0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7, i64 8, REF %other)
  %again = call i64 @sum(REF %one, REF %other)
  %both = and i64 %sum, %again
  ret i64 %both
}
