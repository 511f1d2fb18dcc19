; RUN: whole_loops on sm_80
; A loop with a short, constant count is unrolled completely, whatever its counter does.
;
; CHECK-NOT: phi
; CHECK: store volatile i32 1,
; CHECK: store volatile i32 2,
; CHECK: store volatile i32 4,
; CHECK-NOT: store
;
; LEAVE: Its count is not a constant.
; EDIT: %next, 8 => %next, %n
; LEAVE: It would become too large.
; EDIT: shl i32 %i, 1 => add i32 %i, 1
; EDIT: %next, 8 => %next, 100000
; LEAVE: It calls a function, beside which the counting costs little.
; EDIT: store volatile i32 %i, ptr %out => call void @use(i32 %i)
; LEAVE: The programmer has said how to unroll it.
; EDIT: label %loop, label %exit => label %loop, label %exit, !llvm.loop !0

declare void @use(i32)

define void @test(ptr %out, i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 1, %entry ], [ %next, %loop ]
  store volatile i32 %i, ptr %out
  %next = shl i32 %i, 1
  %again = icmp ult i32 %next, 8
  br i1 %again, label %loop, label %exit
exit:
  ret void
}

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.count", i32 2}
