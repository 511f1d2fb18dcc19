; RUN: merge_checks on sm_80
; A check inside a short conditional moves in front of it, and fails only if the branch is taken.
;
; CHECK: icmp {{.*}}%i, %len
; CHECK: select i1 %is_wanted
; CHECK: br i1
; CHECK: @panic(i64 %i)
;
; LEAVE: The conditional has no access that could be predicated.
; EDIT: load i32, ptr %at_i => call i32 @other()
; LEAVE: The threads meet inside the conditional.
; EDIT: %at_i = getelementptr => call void @meet() %at_i = getelementptr
; LEAVE: The condition could divide by zero if it were computed early.
; EDIT: %has_i = icmp ult i64 %i => %part = udiv i64 %len, %i %has_i = icmp ult i64 %part

declare void @panic(i64) noreturn
declare void @meet() convergent
declare i32 @other()

define i32 @test(ptr %a, i64 %len, i64 %i, i1 %is_wanted) {
entry:
  br i1 %is_wanted, label %wanted, label %after
wanted:
  %has_i = icmp ult i64 %i, %len
  br i1 %has_i, label %with_i, label %without_i
with_i:
  %at_i = getelementptr inbounds i32, ptr %a, i64 %i
  %word = load i32, ptr %at_i
  br label %after
after:
  %value = phi i32 [ 0, %entry ], [ %word, %with_i ]
  ret i32 %value
without_i:
  call void @panic(i64 %i)
  unreachable
}
