; What generated functions may call. A module gets only the paragraphs that it refers to.
;
; A node is three small multiples of 8, which are immediates under every tag scheme (its data, its
; size in bytes and the last walk that saw it), and then at least four references.
;
; Shorthands: REF is a reference's type, TAG and UNTAG convert between an address and a word,
; ATTRIBUTES and INLINING are chosen by the seed, and TEST_BITS depends on the tag scheme. WORD is
; the size of a reference and SIZE an integer as wide. NODE_BYTES and NODE_MASK describe the
; smallest node, and HEAD_WORDS is the index of its first field.

declare REF @rootward_alloc(i64, i64)

declare REF @rootward_alloc_refs(i64)

declare REF @rootward_alloc_bytes(i64)

declare void @rootward_collect()

declare i32 @printf(ptr, ...)

declare void @qsort(ptr, SIZE, SIZE, ptr)

declare void @abort() noreturn

; Only Windows reads the second argument, where null asks for a jump that does not unwind.
declare i32 @_setjmp(ptr, ptr) returns_twice

declare void @longjmp(ptr, i32) noreturn

declare i32 @_Unwind_ForcedUnwind(ptr, ptr, ptr)

declare i32 @__gcc_personality_v0(...)

@format = private constant [9 x i8] c"%016llx\0A\00"

@checksum = internal global i64 0

@fuel = global i64 0

@walks = internal global i64 0

@callee = internal global ptr null

@exception = internal global [32 x i8] zeroinitializer, align 16

@root = internal global REF null

@row = global [4 x REF] zeroinitializer

@table = internal global [2 x { i64, [4 x REF] }] zeroinitializer

@static_node = addrspace(1) global { [3 x i64], [4 x REF] } { [3 x i64] [i64 16, i64 NODE_BYTES, i64 0], [4 x REF] zeroinitializer }, align 8

define internal void @mix(i64 %number) noinline "gc-leaf-function" ATTRIBUTES {
  %old = load i64, ptr @checksum
  %turned = call i64 @llvm.fshl.i64(i64 %old, i64 %old, i64 23)
  %sum = add i64 %turned, %number
  %new = mul i64 %sum, 6364136223846793005
  store i64 %new, ptr @checksum
  ret void
}

define internal void @report() noinline ATTRIBUTES {
  %checksum = load i64, ptr @checksum
  %length = call i32 (ptr, ...) @printf(ptr @format, i64 %checksum) "gc-leaf-function"
  ret void
}

define internal i64 @roll(i64 %bound) noinline ATTRIBUTES {
  call void @mix(i64 1)
  %checksum = load i64, ptr @checksum
  %high = lshr i64 %checksum, 33
  %number = urem i64 %high, %bound
  ret i64 %number
}

define internal i1 @spend(i64 %cost) INLINING ATTRIBUTES {
  %old = load i64, ptr @fuel
  %new = sub i64 %old, %cost
  store i64 %new, ptr @fuel
  %enough = icmp sge i64 %new, 0
  ret i1 %enough
}

; Zero once the fuel is spent.
define internal i64 @choose(i64 %bound) noinline ATTRIBUTES {
  %enough = call i1 @spend(i64 1)
  %number = call i64 @roll(i64 %bound)
  %choice = select i1 %enough, i64 %number, i64 0
  ret i64 %choice
}

define internal i1 @is_object(REF %value) INLINING ATTRIBUTES {
  %bits = ptrtoint REF %value to i64
  TEST_BITS
  ret i1 %yes
}

; Mixes all that a value reaches into the checksum.
define internal void @observe(REF %value) noinline ATTRIBUTES {
  %last = load i64, ptr @walks
  %next = add i64 %last, 8
  %walk = and i64 %next, 65528
  store i64 %walk, ptr @walks
  call void @walk(REF %value, i64 %walk)
  ret void
}

define internal void @walk(REF %value, i64 %walk) noinline ATTRIBUTES {
  %is_object = call i1 @is_object(REF %value)
  br i1 %is_object, label %object, label %immediate
immediate:
  %bits = ptrtoint REF %value to i64
  call void @mix(i64 %bits)
  ret void
object:
  %node = UNTAG(%value)
  %data = load i64, REF %node
  call void @mix(i64 %data)
  %size_at = getelementptr i64, REF %node, i64 1
  %size = load i64, REF %size_at
  %mark_at = getelementptr i64, REF %node, i64 2
  %mark = load i64, REF %mark_at
  store i64 %walk, REF %mark_at
  %seen = icmp eq i64 %mark, %walk
  br i1 %seen, label %done, label %fields
fields:
  %offset = phi i64 [ 24, %object ], [ %next, %fields ]
  %field = getelementptr i8, REF %node, i64 %offset
  %child = load REF, REF %field
  call void @walk(REF %child, i64 %walk)
  %next = add i64 %offset, WORD
  %more = icmp ult i64 %next, %size
  br i1 %more, label %fields, label %done
done:
  ret void
}

define internal void @observe_row(ptr %row) noinline ATTRIBUTES {
start:
  br label %each
each:
  %index = phi i64 [ 0, %start ], [ %next, %each ]
  %place = getelementptr REF, ptr %row, i64 %index
  %value = load REF, ptr %place
  call void @observe(REF %value)
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, 4
  br i1 %more, label %each, label %done
done:
  ret void
}

define internal void @observe_globals() ATTRIBUTES {
  %root = load REF, ptr @root
  call void @observe(REF %root)
  call void @observe_row(ptr @row)
  call void @observe_row(ptr getelementptr (i8, ptr @table, i64 8))
  call void @observe_row(ptr getelementptr ({ i64, [4 x REF] }, ptr @table, i64 1, i32 1))
  ret void
}

; The volatile store keeps the allocation from being optimized away.
define internal void @churn() INLINING ATTRIBUTES {
  %garbage = call REF @rootward_alloc_bytes(i64 16)
  store volatile i64 -1, REF %garbage
  ret void
}

define internal REF @box(REF %value) INLINING ATTRIBUTES {
  %node = call REF @rootward_alloc(i64 NODE_BYTES, i64 NODE_MASK)
  %size = getelementptr inbounds i64, REF %node, i64 1
  store i64 NODE_BYTES, REF %size
  %field = getelementptr inbounds { [3 x i64], [4 x REF] }, REF %node, i64 0, i32 1, i64 3
  store REF %value, REF %field
  %object = TAG(%node)
  ret REF %object
}

define internal void @box_in_place(ptr %slot) noinline ATTRIBUTES {
  call void @churn()
  %value = load REF, ptr %slot
  %object = call REF @box(REF %value)
  store REF %object, ptr %slot
  call void @churn()
  ret void
}

; Only a moving pointer and one past the end keep the object while the loop collects.
define internal i64 @scan_bytes(i64 %length) INLINING ATTRIBUTES {
start:
  %bytes = call REF @rootward_alloc_bytes(i64 %length)
  %end = getelementptr inbounds i8, REF %bytes, i64 %length
  br label %each
each:
  %cursor = phi REF [ %bytes, %start ], [ %next, %each ]
  %sum = phi i8 [ 1, %start ], [ %total, %each ]
  store i8 %sum, REF %cursor
  call void @churn()
  %byte = load volatile i8, REF %cursor
  %total = add i8 %sum, %byte
  %next = getelementptr inbounds i8, REF %cursor, i64 1
  %more = icmp ult REF %next, %end
  br i1 %more, label %each, label %done
done:
  %result = zext i8 %total to i64
  ret i64 %result
}

; The vectorizer compares the two addresses before this loop, and may do so before the collection.
define internal void @copy_fields(REF %target, REF %source) INLINING ATTRIBUTES {
start:
  %to = UNTAG(%target)
  %from = UNTAG(%source)
  %to_size_at = getelementptr inbounds i64, REF %to, i64 1
  %to_size = load i64, REF %to_size_at
  %from_size_at = getelementptr inbounds i64, REF %from, i64 1
  %from_size = load i64, REF %from_size_at
  %size = call i64 @llvm.umin.i64(i64 %to_size, i64 %from_size)
  %words = udiv i64 %size, WORD
  br label %round
round:
  %again = phi i1 [ true, %start ], [ false, %copied ]
  call void @churn()
  br label %each
each:
  %index = phi i64 [ HEAD_WORDS, %round ], [ %next, %each ]
  %read = getelementptr inbounds REF, REF %from, i64 %index
  %value = load REF, REF %read
  %write = getelementptr inbounds REF, REF %to, i64 %index
  store REF %value, REF %write
  %next = add nuw nsw i64 %index, 1
  %more = icmp ult i64 %next, %words
  br i1 %more, label %each, label %copied
copied:
  br i1 %again, label %round, label %done
done:
  ret void
}

define internal void @fill_fields(REF %target, REF %value) INLINING ATTRIBUTES {
start:
  %to = UNTAG(%target)
  %size_at = getelementptr inbounds i64, REF %to, i64 1
  %size = load i64, REF %size_at
  %words = udiv i64 %size, WORD
  %young = call REF @box(REF %value)
  %second = add i64 HEAD_WORDS, 1
  br label %each
each:
  %index = phi i64 [ %second, %start ], [ %next, %each ]
  %write = getelementptr inbounds REF, REF %to, i64 %index
  store REF %young, REF %write
  %next = add nuw nsw i64 %index, 1
  %more = icmp ult i64 %next, %words
  br i1 %more, label %each, label %done
done:
  ret void
}

; Reads its first variadic argument after a collection. LLVM has no `va_arg` for AArch64 Linux, so
; this tells the two layouts of a `va_list` apart: on x86-64 it starts with the offsets 8 and 48.
define internal REF @box_variadic(REF %named, ...) noinline ATTRIBUTES {
  %list = alloca [4 x i64], align 8
  call void @llvm.va_start.p0(ptr %list)
  %object = call REF @box(REF %named)
  %offsets = load i64, ptr %list
  %is_x86 = icmp eq i64 %offsets, 206158430216
  %area_index = select i1 %is_x86, i64 2, i64 1
  %area_at = getelementptr ptr, ptr %list, i64 %area_index
  %area = load ptr, ptr %area_at
  %offset = select i1 %is_x86, i64 8, i64 -56
  %place = getelementptr i8, ptr %area, i64 %offset
  %value = load REF, ptr %place
  call void @llvm.va_end.p0(ptr %list)
  call void @observe(REF %value)
  ret REF %object
}

define internal REF @box_va_arg(REF %named, ...) noinline ATTRIBUTES {
  %list = alloca ptr
  call void @llvm.va_start.p0(ptr %list)
  %object = call REF @box(REF %named)
  %value = va_arg ptr %list, REF
  call void @llvm.va_end.p0(ptr %list)
  call void @observe(REF %value)
  ret REF %object
}

define internal REF @box_repeatedly(REF %value, i64 %rounds) INLINING ATTRIBUTES {
  %finished = icmp eq i64 %rounds, 0
  br i1 %finished, label %done, label %again
again:
  %object = call REF @box(REF %value)
  %result = musttail call REF @count_round(REF %object, i64 %rounds)
  ret REF %result
done:
  ret REF %value
}

define internal REF @count_round(REF %value, i64 %rounds) noinline ATTRIBUTES {
  call void @churn()
  %fewer = sub i64 %rounds, 1
  %result = musttail call REF @box_repeatedly(REF %value, i64 %fewer)
  ret REF %result
}

; These two grow and shrink their caller's area of stack arguments.
define tailcc REF @few_arguments(REF %value, i64 %rounds) noinline ATTRIBUTES {
  %object = call REF @box(REF %value)
  %finished = icmp eq i64 %rounds, 0
  br i1 %finished, label %done, label %again
again:
  %result = tail call tailcc REF @many_arguments(i64 %rounds, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7, REF %value, i64 8, REF %object)
  ret REF %result
done:
  ret REF %object
}

define tailcc REF @many_arguments(i64 %rounds, i64 %one, i64, i64, i64, i64, i64, i64, REF %value, i64, REF %object) noinline ATTRIBUTES {
  call void @churn()
  call void @observe(REF %value)
  %fewer = sub i64 %rounds, %one
  %result = tail call tailcc REF @few_arguments(REF %object, i64 %fewer)
  ret REF %result
}

define REF @advance(REF %inside) noinline ATTRIBUTES {
  call void @churn()
  %further = getelementptr inbounds i8, REF %inside, i64 8
  ret REF %further
}

; Leaves the checksum alone, since how often it is called is up to libc.
define internal i32 @compare(ptr %left, ptr %right) ATTRIBUTES {
  %first = load i64, ptr %left
  %cell = call REF @rootward_alloc_bytes(i64 8)
  store volatile i64 %first, REF %cell
  call void @churn()
  %kept = load volatile i64, REF %cell
  %second = load i64, ptr %right
  %order = call i32 @llvm.scmp.i32.i64(i64 %kept, i64 %second)
  ret i32 %order
}

define internal REF @box_or_throw(REF %value, i64 %odds) INLINING ATTRIBUTES {
  %object = call REF @box(REF %value)
  %number = call i64 @roll(i64 %odds)
  %fails = icmp eq i64 %number, 0
  br i1 %fails, label %throw, label %done
throw:
  %reason = call i32 @_Unwind_ForcedUnwind(ptr @exception, ptr @keep_unwinding, ptr null)
  call void @abort()
  unreachable
done:
  ret REF %object
}

define internal i32 @keep_unwinding(i32, i32, i64, ptr, ptr, ptr) {
  ret i32 0
}

define internal void @collect_and_jump(ptr %buffer) noinline ATTRIBUTES {
  call void @rootward_collect()
  call void @longjmp(ptr %buffer, i32 1)
  unreachable
}

define internal void @write_bits(ptr %copy, REF %object, i64 %mask) noinline ATTRIBUTES {
  %bits = ptrtoint REF %object to i64
  %address = and i64 %bits, %mask
  store volatile i64 %address, ptr %copy
  ret void
}

define internal i1 @has_bits(ptr %copy, REF %immediate) noinline ATTRIBUTES {
  %expected = load volatile i64, ptr %copy
  %bits = ptrtoint REF %immediate to i64
  %same = icmp eq i64 %bits, %expected
  ret i1 %same
}
