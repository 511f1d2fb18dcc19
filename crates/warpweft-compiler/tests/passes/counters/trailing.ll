; RUN: counters on sm_80
; A phi that is one step behind a counter is computed from it.
;
; CHECK: phi i64
; CHECK-NOT: phi
; CHECK: add i64 %ahead, -1
;
; LEAVE: It does not start one step behind.
; EDIT: [ 0, %entry ] => [ 5, %entry ]

declare void @use(i64)

define void @test(i64 %n) {
entry:
  br label %loop
loop:
  %ahead = phi i64 [ 1, %entry ], [ %next, %loop ]
  %behind = phi i64 [ 0, %entry ], [ %ahead, %loop ]
  call void @use(i64 %behind)
  %next = add i64 %ahead, 1
  %again = icmp ult i64 %ahead, %n
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
