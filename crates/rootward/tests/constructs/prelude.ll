; What the other files use. `REF` stands for `ptr addrspace(1)`, and each `@check_*` returns 42.
; An object has a number in word 0 and references in words 1 to 15.

declare REF @rootward_alloc(i64, i64)
declare REF @rootward_alloc_refs(i64)
declare REF @rootward_alloc_bytes(i64)
declare void @rootward_collect()
declare i32 @_Unwind_ForcedUnwind(ptr, ptr, ptr)
declare i32 @__gcc_personality_v0(...)
declare i32 @puts(ptr)

@exception = internal global [32 x i8] zeroinitializer, align 16
@true = internal global i1 true
@two = internal global i64 2

define REF @new(i64 %number) noinline {
  %object = call REF @rootward_alloc(i64 128, i64 65534)
  store i64 %number, REF %object
  ret REF %object
}

; An object that has survived a collection, so that stores to it need a barrier.
define REF @new_old() noinline {
  %object = call REF @new(i64 0)
  call void @collect()
  call void @collect()
  ret REF %object
}

; Collects as much as ROOTWARD_STRESS says.
define void @collect() noinline {
  %object = call REF @rootward_alloc_bytes(i64 8)
  store volatile i64 0, REF %object
  ret void
}

define i64 @sum(REF %one, REF %other) noinline {
  %a = load i64, REF %one
  %b = load i64, REF %other
  %sum = add i64 %a, %b
  ret i64 %sum
}

; Collects, then adds the numbers of the objects in two fields.
define i64 @sum_fields(REF %object, i64 %first, i64 %second) noinline {
  call void @collect()
  call void @collect()
  %first.at = getelementptr REF, REF %object, i64 %first
  %second.at = getelementptr REF, REF %object, i64 %second
  %one = load REF, REF %first.at
  %other = load REF, REF %second.at
  %sum = call i64 @sum(REF %one, REF %other)
  ret i64 %sum
}

define void @throw() noinline {
  call void @collect()
  call i32 @_Unwind_ForcedUnwind(ptr @exception, ptr @keep_unwinding, ptr null)
  unreachable
}

define internal i32 @keep_unwinding(i32, i32, i64, ptr, ptr, ptr) {
  ret i32 0
}

define internal void @report(i64 %result, ptr %name) {
  %right = icmp eq i64 %result, 42
  br i1 %right, label %say, label %done
say:
  call i32 @puts(ptr %name)
  br label %done
done:
  ret void
}
