%Pair = type { i64, REF, [40 x i64], REF }

@table = internal global [3 x { i32, REF }] zeroinitializer
@local = internal thread_local global REF null
@static = internal addrspace(1) global { i64, REF } { i64 2, REF null }

define i64 @check_aggregate_thread_local_and_static_globals() {
  %index = load volatile i64, ptr @two
  %cell = getelementptr [3 x { i32, REF }], ptr @table, i64 0, i64 %index, i32 1
  %one = call REF @new(i64 30)
  store REF %one, ptr %cell
  %other = call REF @new(i64 8)
  store REF %other, ptr @local
  %third = call REF @new(i64 2)
  %field = getelementptr REF, REF @static, i64 1
  store REF %third, REF %field
  call void @collect()
  %a = load REF, ptr %cell
  %b = load REF, ptr @local
  %c = load REF, REF %field
  %some = call i64 @sum(REF %a, REF %b)
  %rest = call i64 @sum(REF %c, REF @static)
  %sum = add i64 %some, %rest
  ret i64 %sum
}

define i64 @by_value(ptr byval(%Pair) %pair) noinline {
  call void @collect()
  %first = getelementptr %Pair, ptr %pair, i64 0, i32 1
  %second = getelementptr %Pair, ptr %pair, i64 0, i32 3
  %a = load REF, ptr %first
  %b = load REF, ptr %second
  %sum = call i64 @sum(REF %a, REF %b)
  ret i64 %sum
}

define void @fill(ptr sret(%Pair) %pair) noinline {
  %first = getelementptr %Pair, ptr %pair, i64 0, i32 1
  %second = getelementptr %Pair, ptr %pair, i64 0, i32 3
  %one = call REF @new(i64 40)
  store REF %one, ptr %first
  %other = call REF @new(i64 2)
  store REF %other, ptr %second
  ret void
}

define i64 @check_sret_then_copy_then_byval() {
  %pair = alloca %Pair, align 64
  %copy = alloca %Pair
  call void @llvm.lifetime.start.p0(ptr %pair)
  call void @fill(ptr sret(%Pair) %pair)
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %pair, i64 344, i1 false)
  call void @llvm.lifetime.end.p0(ptr %pair)
  call void @collect()
  %sum = call i64 @by_value(ptr byval(%Pair) %copy)
  ret i64 %sum
}

define i64 @check_dynamic_allocas_of_references_in_a_loop() {
entry:
  %count = load volatile i64, ptr @two
  %outer = alloca REF, i64 %count
  %kept = call REF @new(i64 40)
  store REF %kept, ptr %outer
  br label %loop
loop:
  %round = phi i64 [ 0, %entry ], [ %next, %loop ]
  %saved = call ptr @llvm.stacksave.p0()
  %next = add i64 %round, 1
  %inner = alloca { i64, REF }, i64 %next
  %cell = getelementptr { i64, REF }, ptr %inner, i64 %round, i32 1
  %fresh = call REF @new(i64 %round)
  store volatile REF %fresh, ptr %cell
  call void @collect()
  %a = load volatile REF, ptr %outer
  %b = load volatile REF, ptr %cell
  %sum = call i64 @sum(REF %a, REF %b)
  call void @llvm.stackrestore.p0(ptr %saved)
  call void @collect()
  %again = icmp ult i64 %round, %count
  br i1 %again, label %loop, label %done
done:
  ret i64 %sum
}

define i64 @check_stack_object_merged_with_a_heap_one() {
  %memory = alloca { i64, REF, REF }
  %stack = addrspacecast ptr %memory to REF
  %heap = call REF @new(i64 0)
  %flag = load volatile i1, ptr @true
  %object = select i1 %flag, REF %stack, REF %heap
  %one = call REF @new(i64 40)
  %first = getelementptr REF, REF %object, i64 1
  store REF %one, REF %first
  %other = call REF @new(i64 2)
  %second = getelementptr REF, REF %object, i64 2
  store REF %other, REF %second
  %sum = call i64 @sum_fields(REF %object, i64 1, i64 2)
  ret i64 %sum
}

define <4 x REF> @young_lanes() noinline {
  %one = call REF @new(i64 40)
  %other = call REF @rootward_alloc_bytes(i64 8)
  store i64 2, REF %other
  %half = insertelement <4 x REF> zeroinitializer, REF %one, i32 0
  %lanes = insertelement <4 x REF> %half, REF %other, i32 3
  ret <4 x REF> %lanes
}

define i64 @check_barrier_of_a_vector_store() {
  %old = call REF @new_old()
  %lanes = call <4 x REF> @young_lanes()
  %fields = getelementptr REF, REF %old, i64 1
  store <4 x REF> %lanes, REF %fields, align 8
  %sum = call i64 @sum_fields(REF %old, i64 1, i64 4)
  ret i64 %sum
}

define i64 @check_barrier_of_a_masked_store() {
  %old = call REF @new_old()
  %lanes = call <4 x REF> @young_lanes()
  %fields = getelementptr REF, REF %old, i64 1
  %flag = load volatile i1, ptr @true
  %mask = insertelement <4 x i1> <i1 1, i1 0, i1 0, i1 0>, i1 %flag, i32 3
  call void @llvm.masked.store.v4p1.p1(<4 x REF> %lanes, REF align 8 %fields, <4 x i1> %mask)
  %sum = call i64 @sum_fields(REF %old, i64 1, i64 4)
  ret i64 %sum
}

define i64 @check_barrier_of_a_scatter() {
  %old = call REF @new_old()
  %lanes = call <4 x REF> @young_lanes()
  %fields = getelementptr REF, REF %old, <4 x i64> <i64 9, i64 2, i64 3, i64 5>
  call void @llvm.masked.scatter.v4p1.v4p1(<4 x REF> %lanes, <4 x REF> align 8 %fields, <4 x i1> splat (i1 true))
  %sum = call i64 @sum_fields(REF %old, i64 9, i64 5)
  ret i64 %sum
}

define void @store_three(REF %to, <3 x REF> %lanes) noinline {
  store volatile <3 x REF> %lanes, REF %to, align 8
  ret void
}

define i64 @check_barrier_of_a_vector_with_padding() {
  %old = call REF @new_old()
  %lanes = call <4 x REF> @young_lanes()
  %three = shufflevector <4 x REF> %lanes, <4 x REF> poison, <3 x i32> <i32 0, i32 1, i32 3>
  %fields = getelementptr REF, REF %old, i64 13
  call void @store_three(REF %fields, <3 x REF> %three)
  %sum = call i64 @sum_fields(REF %old, i64 13, i64 15)
  ret i64 %sum
}

define i64 @check_barrier_of_a_compressing_store() {
  %old = call REF @new_old()
  %lanes = call <4 x REF> @young_lanes()
  %fields = getelementptr REF, REF %old, i64 1
  %raw = addrspacecast REF %fields to ptr
  %flag = load volatile i1, ptr @true
  %mask = insertelement <4 x i1> <i1 1, i1 0, i1 0, i1 0>, i1 %flag, i32 3
  call void @llvm.masked.compressstore.v4p1(<4 x REF> %lanes, ptr align 8 %raw, <4 x i1> %mask)
  %sum = call i64 @sum_fields(REF %old, i64 1, i64 2)
  ret i64 %sum
}

define i64 @check_barriers_of_atomics() {
  %old = call REF @new_old()
  %first = getelementptr REF, REF %old, i64 1
  %second = getelementptr REF, REF %old, i64 2
  %one = call REF @new(i64 40)
  atomicrmw xchg REF %first, REF %one seq_cst
  %other = call REF @new(i64 2)
  cmpxchg REF %second, REF null, REF %other seq_cst seq_cst
  %sum = call i64 @sum_fields(REF %old, i64 1, i64 2)
  ret i64 %sum
}

define i64 @check_barriers_of_copies() {
  %old = call REF @new_old()
  %source = call REF @new(i64 0)
  %from = getelementptr REF, REF %source, i64 1
  %one = call REF @new(i64 40)
  store REF %one, REF %from
  %first = getelementptr REF, REF %old, i64 1
  call void @llvm.memcpy.p1.p1.i64(REF %first, REF %from, i64 8, i1 false)
  %other = call REF @new(i64 2)
  store REF %other, REF %from
  %count = load volatile i64, ptr @two
  %bytes = mul i64 %count, 8
  %second = getelementptr REF, REF %old, i64 2
  call void @llvm.memmove.p1.p1.i64(REF %second, REF %from, i64 %bytes, i1 false)
  store REF null, REF %from
  %sum = call i64 @sum_fields(REF %old, i64 1, i64 2)
  ret i64 %sum
}

@filler = global ptr @fill_through_raw_pointer

define void @fill_through_raw_pointer(ptr %fields) noinline {
  %one = call REF @new(i64 40)
  store REF %one, ptr %fields
  %other = call REF @new(i64 2)
  %second = getelementptr REF, ptr %fields, i64 1
  store REF %other, ptr %second
  ret void
}

define i64 @check_raw_argument_pins_its_object() {
  %object = call REF @new(i64 0)
  %raw = addrspacecast REF %object to ptr
  %fields = getelementptr REF, ptr %raw, i64 1
  %foreign = load volatile ptr, ptr @filler
  call void %foreign(ptr %fields)
  %sum = call i64 @sum_fields(REF %object, i64 1, i64 2)
  ret i64 %sum
}

define i64 @check_arrays_of_any_length() {
entry:
  br label %loop
loop:
  %count = phi i64 [ 1, %entry ], [ %next, %loop ]
  %array = call REF @rootward_alloc_refs(i64 %count)
  %text = call REF @rootward_alloc_bytes(i64 %count)
  %last = sub i64 %count, 1
  %letter = getelementptr i8, REF %text, i64 %last
  store i8 42, REF %letter
  %cell = getelementptr REF, REF %array, i64 %last
  store REF %text, REF %cell
  call void @collect()
  %moved = load volatile REF, REF %cell
  %moved.letter = getelementptr i8, REF %moved, i64 %last
  %byte = load i8, REF %moved.letter
  %number = zext i8 %byte to i64
  %next = add i64 %count, 1
  %right = icmp eq i64 %number, 42
  %more = icmp ult i64 %count, 400
  %again = and i1 %right, %more
  br i1 %again, label %loop, label %done
done:
  ret i64 %number
}
