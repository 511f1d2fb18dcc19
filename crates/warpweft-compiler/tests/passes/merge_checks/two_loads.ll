; RUN: merge_checks on sm_80
; Two checks become one branch, after which the loads overlap. A copy keeps the checks and the store in their order.
;
; CHECK: %first = load
; CHECK-NOT: br
; CHECK: %second = load
; CHECK: br i1
; CHECK: store
; CHECK: @panic(i64 %k)
;
; LEAVE: No load waits behind the first check.
; EDIT: load i32, ptr %at_i => trunc i64 %i to i32
; LEAVE: The threads meet between the checks.
; EDIT: %has_k = icmp => call void @meet() %has_k = icmp
; LEAVE: The second condition could divide by zero if it were computed early.
; EDIT: %has_k = icmp ult i64 %k => %part = udiv i64 %k, %i %has_k = icmp ult i64 %part
; LEAVE: The second condition needs a load from memory that may change.
; EDIT: %has_k = icmp ult i64 %k, %len => %has_k = icmp ult i32 %first, 9

declare void @panic(i64) noreturn
declare void @meet() convergent

define i32 @test(ptr %a, i64 %len, i64 %i, i64 %k, ptr %out) {
entry:
  %has_i = icmp ult i64 %i, %len
  br i1 %has_i, label %with_i, label %without_i
with_i:
  %at_i = getelementptr inbounds i32, ptr %a, i64 %i
  %first = load i32, ptr %at_i
  store i32 %first, ptr %out
  %has_k = icmp ult i64 %k, %len
  br i1 %has_k, label %with_k, label %without_k
with_k:
  %at_k = getelementptr inbounds i32, ptr %a, i64 %k
  %second = load i32, ptr %at_k
  ret i32 %second
without_i:
  call void @panic(i64 %i)
  unreachable
without_k:
  call void @panic(i64 %k)
  unreachable
}
