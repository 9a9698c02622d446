%Nested = type { i32, [2 x { REF, double }], <2 x REF> }

define i64 @check_cmpxchg_pair_lives_over_a_call() {
  %cell = call REF @new(i64 0)
  %old = call REF @new(i64 40)
  %next = call REF @new(i64 2)
  %field = getelementptr REF, REF %cell, i64 1
  store REF %old, REF %field
  %pair = cmpxchg REF %field, REF %old, REF %next seq_cst seq_cst
  call void @collect()
  %seen = extractvalue { REF, i1 } %pair, 0
  %now = load REF, REF %field
  %sum = call i64 @sum(REF %seen, REF %now)
  ret i64 %sum
}

define %Nested @nest(REF %one, REF %other) noinline {
  %lanes = insertelement <2 x REF> poison, REF %other, i32 1
  %half = insertvalue %Nested poison, REF %one, 1, 1, 0
  %whole = insertvalue %Nested %half, <2 x REF> %lanes, 2
  call void @collect()
  ret %Nested %whole
}

define i64 @check_nested_aggregate_in_a_loop() {
entry:
  %one = call REF @new(i64 40)
  %other = call REF @new(i64 2)
  %first = call %Nested @nest(REF %one, REF %other)
  %second = call %Nested @nest(REF %other, REF %one)
  %rounds = load volatile i64, ptr @two
  br label %loop
loop:
  %round = phi i64 [ 0, %entry ], [ %next, %loop ]
  %this = phi %Nested [ %first, %entry ], [ %that, %loop ]
  %that = phi %Nested [ %second, %entry ], [ %this, %loop ]
  call void @collect()
  %next = add i64 %round, 1
  %again = icmp ule i64 %next, %rounds
  br i1 %again, label %loop, label %done
done:
  %flag = load volatile i1, ptr @true
  %chosen = select i1 %flag, %Nested %this, %Nested zeroinitializer
  call void @collect()
  %a = extractvalue %Nested %chosen, 1, 1, 0
  %lanes = extractvalue %Nested %chosen, 2
  %b = extractelement <2 x REF> %lanes, i32 1
  %sum = call i64 @sum(REF %a, REF %b)
  ret i64 %sum
}

define <3 x REF> @rotate(<3 x REF> %lanes) noinline {
  call void @collect()
  %rotated = shufflevector <3 x REF> %lanes, <3 x REF> poison, <3 x i32> <i32 1, i32 poison, i32 0>
  call void @collect()
  ret <3 x REF> %rotated
}

define i64 @check_vector_of_odd_width_with_poison_lanes() {
  %one = call REF @new(i64 40)
  %half = insertelement <3 x REF> undef, REF %one, i32 0
  %other = call REF @new(i64 2)
  %lanes = insertelement <3 x REF> %half, REF %other, i32 1
  %rotated = call <3 x REF> @rotate(<3 x REF> %lanes)
  call void @collect()
  %a = extractelement <3 x REF> %rotated, i32 0
  %b = extractelement <3 x REF> %rotated, i32 2
  %sum = call i64 @sum(REF %a, REF %b)
  ret i64 %sum
}

define i64 @check_vector_of_far_pointers_from_one_base() {
  %object = call REF @new(i64 21)
  %far = getelementptr i64, REF %object, <2 x i64> <i64 -100000, i64 100000>
  call void @collect()
  %near = getelementptr i64, <2 x REF> %far, <2 x i64> <i64 100000, i64 -100000>
  %numbers = call <2 x i64> @llvm.masked.gather.v2i64.v2p1(<2 x REF> align 8 %near, <2 x i1> splat (i1 true), <2 x i64> poison)
  %sum = call i64 @llvm.vector.reduce.add.v2i64(<2 x i64> %numbers)
  ret i64 %sum
}

define i64 @check_far_pointers_in_an_irreducible_loop() {
entry:
  %one = call REF @new(i64 42)
  %other = call REF @new(i64 7)
  %one.far = getelementptr i8, REF %one, i64 4000000
  %other.far = getelementptr i8, REF %other, i64 4000000
  %flag = load volatile i1, ptr @true
  br i1 %flag, label %left, label %right
left:
  %l = phi REF [ %one.far, %entry ], [ %r.next, %right ]
  %l.round = phi i64 [ 0, %entry ], [ %r.round, %right ]
  call void @collect()
  %l.next = getelementptr i8, REF %l, i64 -1000000
  %l.more = add i64 %l.round, 1
  br label %right
right:
  %r = phi REF [ %other.far, %entry ], [ %l.next, %left ]
  %r.round = phi i64 [ 0, %entry ], [ %l.more, %left ]
  call void @collect()
  %r.next = getelementptr i8, REF %r, i64 -1000000
  %rounds = load volatile i64, ptr @two
  %again = icmp ult i64 %r.round, %rounds
  br i1 %again, label %left, label %done
done:
  %number = load i64, REF %r.next
  ret i64 %number
}

define i64 @check_phis_behind_a_switch_and_an_indirect_branch() {
entry:
  %one = call REF @new(i64 40)
  %other = call REF @new(i64 2)
  br label %loop
loop:
  %a = phi REF [ %one, %entry ], [ %b, %pick ], [ %b, %pick ], [ %a, %jump ]
  %b = phi REF [ %other, %entry ], [ %a, %pick ], [ %a, %pick ], [ %b, %jump ]
  %round = phi i64 [ 0, %entry ], [ %next, %pick ], [ %next, %pick ], [ %next, %jump ]
  call void @collect()
  br label %pick
pick:
  %next = add i64 %round, 1
  switch i64 %round, label %jump [ i64 0, label %loop
                                   i64 2, label %loop ]
jump:
  %again = icmp ult i64 %round, 3
  %target = select i1 %again, ptr blockaddress(@check_phis_behind_a_switch_and_an_indirect_branch, %loop), ptr blockaddress(@check_phis_behind_a_switch_and_an_indirect_branch, %done)
  indirectbr ptr %target, [label %loop, label %done]
done:
  %sum = call i64 @sum(REF %a, REF %b)
  ret i64 %sum
}

define REF @end_of(REF %object) noinline {
  %end = getelementptr i8, REF %object, i64 128
  ret REF %end
}

define i64 @check_interior_pointers_are_returned_and_stored() {
  %holder = call REF @new_old()
  %one = call REF @new(i64 40)
  %end = call REF @end_of(REF %one)
  %other = call REF @new(i64 2)
  %middle = getelementptr i8, REF %other, i64 13
  %field = getelementptr REF, REF %holder, i64 1
  store volatile REF %middle, REF %field
  call void @collect()
  call void @collect()
  %loaded = load volatile REF, REF %field
  %a = getelementptr i8, REF %end, i64 -128
  %b = getelementptr i8, REF %loaded, i64 -13
  %sum = call i64 @sum(REF %a, REF %b)
  ret i64 %sum
}

; LLVM's alias analysis would take the masked address to have the offset still.
define i64 @check_a_mask_undoes_an_offset() {
  %object = call REF @rootward_alloc_bytes(i64 16)
  %field = getelementptr i8, REF %object, i64 8
  store i8 42, REF %field
  %tagged = getelementptr i8, REF %object, i64 281474976710656
  %plain = call REF @llvm.ptrmask.p1.i64(REF %tagged, i64 281474976710655)
  %same = getelementptr i8, REF %plain, i64 8
  %byte = load i8, REF %same
  %number = zext i8 %byte to i64
  ret i64 %number
}

define i64 @check_base_and_offset_of_a_derived_pointer() {
  %object = call REF @new(i64 26)
  %words = load volatile i64, ptr @two
  %field = getelementptr i64, REF %object, i64 %words
  call void @collect()
  %offset = call i64 @llvm.experimental.gc.get.pointer.offset.p1(REF %field)
  %base = call REF @llvm.experimental.gc.get.pointer.base.p1.p1(REF %field)
  %number = load i64, REF %base
  %sum = add i64 %number, %offset
  ret i64 %sum
}
