; Constructs in company: where two mechanisms meet, or the optimizer makes one out of another.

@partly_undefined.address = global ptr @partly_undefined
@read_slice.address = global ptr @read_slice
@note = constant [1 x i8] zeroinitializer
@sink = global [32 x i8] zeroinitializer, align 16

%Five = type { REF, i64, REF, i64, REF }
%Three = type { REF, i64, REF }

declare REF @memcpy(REF, REF, i64)
declare REF @mempcpy(REF, REF, i64)

define REF @holding(i64 %number) noinline {
  %holder = call REF @rootward_alloc_refs(i64 1)
  %object = call REF @new(i64 %number)
  store REF %object, REF %holder
  ret REF %holder
}

define i64 @held(REF %holder) noinline {
  call void @collect()
  call void @collect()
  %object = load REF, REF %holder
  %number = load i64, REF %object
  ret i64 %number
}

; The registers of the undefined fields have an old address in them.
define { i64, REF, REF } @partly_undefined(i64, i64, i64 %third, i64 %fourth) noinline {
  ret { i64, REF, REF } { i64 0, REF undef, REF poison }
}

define i64 @check_undefined_field_of_a_constant_result() {
  %object = call REF @new(i64 42)
  %bits = ptrtoint REF %object to i64
  call void @collect()
  %callee = load volatile ptr, ptr @partly_undefined.address
  %result = call { i64, REF, REF } %callee(i64 0, i64 0, i64 %bits, i64 %bits)
  %field = extractvalue { i64, REF, REF } %result, 1
  call void @collect()
  %is_null = icmp eq REF %field, null
  %answer = select i1 %is_null, i64 42, i64 0
  ret i64 %answer
}

define REF @same(REF returned %object) noinline {
  call void @collect()
  ret REF %object
}

define i64 @check_returned_argument() {
  %object = call REF @new(i64 21)
  %again = call REF @same(REF returned %object)
  %sum = call i64 @sum(REF %again, REF %object)
  ret i64 %sum
}

define i64 @check_alias_scopes_on_a_call() {
  %variable = alloca REF
  call void asm sideeffect "", "r"(ptr %variable)
  %object = call REF @new(i64 42)
  store REF %object, ptr %variable, !alias.scope !2
  call void @collect(), !noalias !2
  %loaded = load REF, ptr %variable, !alias.scope !2
  %number = load i64, REF %loaded
  ret i64 %number
}

!0 = distinct !{!0}
!1 = distinct !{!1, !0}
!2 = !{!1}

define i64 @check_annotated_field() {
  %object = call REF @new(i64 42)
  %far = getelementptr i8, REF %object, i64 4096
  %noted = call REF @llvm.ptr.annotation.p1.p0(REF %far, ptr @note, ptr @note, i32 0, ptr null)
  call void @collect()
  %back = getelementptr i8, REF %noted, i64 -4096
  %number = load i64, REF %back
  ret i64 %number
}

define i64 @check_vector_intrinsics_on_far_pointers() {
  %object = call REF @new(i64 42)
  %far = getelementptr i8, REF %object, <4 x i64> <i64 4096, i64 8192, i64 0, i64 0>
  %reversed = call <4 x REF> @llvm.vector.reverse(<4 x REF> %far)
  %half = call <2 x REF> @llvm.vector.extract.v2p1.v4p1(<4 x REF> %reversed, i64 2)
  call void @collect()
  %lane = extractelement <2 x REF> %half, i32 1
  %back = getelementptr i8, REF %lane, i64 -4096
  %number = load i64, REF %back
  ret i64 %number
}

define i64 @check_masked_load_passes_a_far_pointer_through() {
  %object = call REF @new(i64 42)
  %far = getelementptr i8, REF %object, <2 x i64> <i64 64, i64 64>
  %fields = getelementptr REF, REF %object, i64 1
  %two = load volatile i64, ptr @two
  %bits = trunc i64 %two to i2
  %mask = bitcast i2 %bits to <2 x i1>
  %loaded = call <2 x REF> @llvm.masked.load.v2p1.p1(REF align 8 %fields, <2 x i1> %mask, <2 x REF> %far)
  call void @collect()
  %lane = extractelement <2 x REF> %loaded, i32 0
  %back = getelementptr i8, REF %lane, i64 -64
  %number = load i64, REF %back
  ret i64 %number
}

define <1 x REF> @one_lane(<1 x REF> %lane) noinline {
  call void @collect()
  ret <1 x REF> %lane
}

define i64 @check_bitcast_of_one_lane() {
  %object = call REF @new(i64 42)
  %far = getelementptr i8, REF %object, i64 8
  %lane = bitcast REF %far to <1 x REF>
  call void @collect()
  %again = call <1 x REF> @one_lane(<1 x REF> %lane)
  %scalar = bitcast <1 x REF> %again to REF
  call void @collect()
  %back = getelementptr i8, REF %scalar, i64 -8
  %number = load i64, REF %back
  ret i64 %number
}

define i64 @check_library_copies_of_a_word() {
  %first = call REF @holding(i64 42)
  %second = call REF @rootward_alloc_refs(i64 1)
  call REF @memcpy(REF %second, REF %first, i64 8)
  %third = call REF @rootward_alloc_refs(i64 1)
  call REF @memcpy(REF %third, REF %second, i64 8)
  %number = call i64 @held(REF %third)
  ret i64 %number
}

define i64 @check_word_copies_in_the_heap() {
  %first = call REF @rootward_alloc_refs(i64 1)
  %object = call REF @new(i64 42)
  store REF %object, REF %first
  %second = call REF @new(i64 0)
  %second.field = getelementptr i8, REF %second, i64 8
  %bits = load i64, REF %first
  store i64 %bits, REF %second.field
  %third = call REF @new(i64 0)
  %third.field = getelementptr i8, REF %third, i64 8
  %bits.again = load i64, REF %second.field
  store i64 %bits.again, REF %third.field
  %sum = call i64 @sum_fields(REF %third, i64 1, i64 1)
  %half = lshr i64 %sum, 1
  ret i64 %half
}

define i64 @check_barrier_of_mempcpy() {
  %old = call REF @new_old()
  %young = call REF @holding(i64 42)
  %field = getelementptr REF, REF %old, i64 1
  call REF @mempcpy(REF %field, REF %young, i64 8)
  call void @collect()
  %number = call i64 @held(REF %field)
  ret i64 %number
}

define i64 @check_barrier_of_a_reference_stored_as_an_integer() {
  %old = call REF @new_old()
  %young = call REF @new(i64 21)
  %field = getelementptr REF, REF %old, i64 1
  %bits = ptrtoint REF %young to i64
  store i64 %bits, REF %field
  %sum = call i64 @sum_fields(REF %old, i64 1, i64 1)
  ret i64 %sum
}

define i64 @read_slice({ ptr, i64 } %slice) noinline {
  %raw = extractvalue { ptr, i64 } %slice, 0
  call void @collect()
  %number = load i64, ptr %raw
  ret i64 %number
}

define i64 @check_raw_pointer_in_an_aggregate_argument() {
  %object = call REF @new(i64 42)
  %raw = addrspacecast REF %object to ptr
  %callee = load volatile ptr, ptr @read_slice.address
  %slice = insertvalue { ptr, i64 } zeroinitializer, ptr %raw, 0
  %number = call i64 %callee({ ptr, i64 } %slice)
  ret i64 %number
}

define void @into_heap(REF sret(%Three) %out) noinline {
  %object = call REF @new(i64 21)
  store REF %object, REF %out
  call void @collect()
  ret void
}

define i64 @from_heap(REF byval(%Three) %in) noinline {
  call void @collect()
  %object = load REF, REF %in
  %number = load i64, REF %object
  ret i64 %number
}

define i64 @check_sret_and_byval_in_the_heap() {
  %old = call REF @new_old()
  %field = getelementptr REF, REF %old, i64 1
  call void @into_heap(REF sret(%Three) %field)
  call void @collect()
  %a = call i64 @from_heap(REF byval(%Three) %field)
  %sum = add i64 %a, %a
  ret i64 %sum
}

define tailcc %Five @wide(REF %object, i64 %n) noinline {
  call void @collect()
  %done = icmp eq i64 %n, 0
  br i1 %done, label %end, label %again
again:
  %fewer = sub i64 %n, 1
  %result = tail call tailcc %Five @wide_with_stack_arguments(REF %object, i64 %fewer, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0)
  ret %Five %result
end:
  %all = insertvalue %Five poison, REF %object, 4
  ret %Five %all
}

define tailcc %Five @wide_with_stack_arguments(REF %object, i64 %n, i64, i64, i64, i64, i64, i64, i64, i64, i64) noinline {
  call void @collect()
  %result = tail call tailcc %Five @wide(REF %object, i64 %n)
  ret %Five %result
}

define i64 @check_tailcc_big_result() {
  %object = call REF @new(i64 21)
  %two = load volatile i64, ptr @two
  %all = call tailcc %Five @wide(REF %object, i64 %two)
  call void @collect()
  %again = extractvalue %Five %all, 4
  %sum = call i64 @sum(REF %object, REF %again)
  ret i64 %sum
}

define i64 @hardened(REF %object) noinline sspreq align 256 "sign-return-address"="all" "branch-target-enforcement" "probe-stack"="inline-asm" "zero-call-used-regs"="all" {
  %big = alloca [70000 x i8]
  call void asm sideeffect "", "r"(ptr %big)
  call void @collect()
  %number = load i64, REF %object
  ret i64 %number
}

define i64 @check_hardened_function() "sign-return-address"="all" {
  %object = call REF @new(i64 21)
  %number = call i64 @hardened(REF %object)
  %again = load i64, REF %object
  %sum = add i64 %number, %again
  ret i64 %sum
}

define i64 @check_asm_goto_with_phis_and_a_barrier() {
entry:
  %old = call REF @new_old()
  %object = call REF @new(i64 21)
  %far = getelementptr i8, REF %object, i64 4096
  call void @collect()
  callbr void asm "", "r,!i"(REF %far) to label %join [label %other]
other:
  %second = call REF @rootward_alloc(i64 8, i64 0)
  callbr void asm "", "!i"() to label %join [label %join]
join:
  %either = phi REF [ %far, %entry ], [ %second, %other ], [ %second, %other ]
  call void @collect()
  %back = getelementptr i8, REF %either, i64 -4096
  %field = getelementptr REF, REF %old, i64 1
  store REF %back, REF %field
  %sum = call i64 @sum_fields(REF %old, i64 1, i64 1)
  ret i64 %sum
}

define <32 x i4> @nibbles() noinline {
  call void @collect()
  ret <32 x i4> splat (i4 1)
}

define <2 x i33> @odd_lanes() noinline {
  call void @collect()
  ret <2 x i33> splat (i33 1)
}

define i64 @check_results_with_lanes_of_odd_widths() {
  %object = call REF @new(i64 42)
  %nibbles = call <32 x i4> @nibbles()
  %odd = call <2 x i33> @odd_lanes()
  store volatile <32 x i4> %nibbles, ptr @sink
  store volatile <2 x i33> %odd, ptr @sink
  %number = load i64, REF %object
  ret i64 %number
}
