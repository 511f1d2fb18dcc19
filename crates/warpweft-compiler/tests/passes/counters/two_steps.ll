; RUN: counters on sm_80
; Two steps that are both invariant become one, which is computed before the loop.
;
; CHECK: add i64 {{.*}}%gap
; CHECK: loop:
; CHECK-NOT: %gap
; CHECK-NOT: %more
;
; LEAVE: One of the steps changes.
; EDIT: add i64 %middle, %more => add i64 %middle, %found

declare i64 @use(i64)

define void @test(i64 %n, i64 %gap, i64 %more) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %found = call i64 @use(i64 %i)
  %middle = add i64 %i, %gap
  %next = add i64 %middle, %more
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
