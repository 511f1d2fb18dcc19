; RUN: first_iterations on sm_80
; `step_by(6)` skips nothing before its first element, and five before each other. That state leaves the loop.
;
; CHECK: phi i64
; CHECK-NOT: phi
; CHECK: add {{.*}}, 6
;
; LEAVE: The state goes on changing.
; EDIT: [ 5, %body ] => [ %i, %body ]
; LEAVE: The code that would be copied involves other threads.
; EDIT: %i = add => call void @meet() %i = add

declare void @use(i64)
declare void @meet() convergent

define void @test(i64 %from, i64 %n) {
entry:
  br label %loop
loop:
  %start = phi i64 [ %from, %entry ], [ %next, %body ]
  %skipped = phi i64 [ 0, %entry ], [ 5, %body ]
  %i = add i64 %start, %skipped
  %is_inside = icmp ult i64 %i, %n
  br i1 %is_inside, label %body, label %exit
body:
  call void @use(i64 %i)
  %next = add i64 %i, 1
  br label %loop
exit:
  ret void
}
