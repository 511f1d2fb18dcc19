; RUN: counters on sm_80
; `nth` skips no more than is left, but the loop ends if that is all. So the minimum goes.
;
; CHECK-NOT: umin
; CHECK: icmp ult i64 %n, %left
;
; LEAVE: The loop may go on with nothing left.
; EDIT: icmp ne i64 %rest, 0 => icmp ne i64 %rest, 1
; LEAVE: What was skipped is read after the loop.
; EDIT: ret i64 0 => ret i64 %skipped

declare i64 @use(i64)

define i64 @test(i64 %len, i64 %n) {
entry:
  br label %loop
loop:
  %left = phi i64 [ %len, %entry ], [ %next, %body ]
  %skipped = call i64 @llvm.umin.i64(i64 %left, i64 %n)
  %rest = sub i64 %left, %skipped
  %again = icmp ne i64 %rest, 0
  br i1 %again, label %body, label %exit
body:
  %next = call i64 @use(i64 %rest)
  br label %loop
exit:
  ret i64 0
}
