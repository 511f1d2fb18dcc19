; RUN: counters on sm_80
; The loop over `(0..end).step_by(step)` tests its index, and no longer needs the division that counts its iterations.
;
; CHECK-NOT: div_ceil
; CHECK: usub.sat.i8(i8 %end, i8 %step)
; CHECK: icmp {{.*}} i8 %i,
;
; LEAVE: Nothing keeps a count of zero from the loop, which would then go round 256 times.
; EDIT: icmp eq i8 %count, 0 => icmp eq i8 %step, 7
; LEAVE: The loop counts down by more than one.
; EDIT: add i8 %left, -1 => add i8 %left, -2

declare void @use(i8)
declare i8 @warpweft.div_ceil.i8(i8, i8) nounwind willreturn memory(none)

define void @test(i8 %end, i8 %step) {
entry:
  %count = call i8 @warpweft.div_ceil.i8(i8 %end, i8 %step)
  %is_empty = icmp eq i8 %count, 0
  br i1 %is_empty, label %exit, label %loop
loop:
  %i = phi i8 [ 0, %entry ], [ %next, %loop ]
  %left = phi i8 [ %count, %entry ], [ %fewer, %loop ]
  call void @use(i8 %i)
  %next = add i8 %i, %step
  %fewer = add i8 %left, -1
  %is_done = icmp eq i8 %fewer, 0
  br i1 %is_done, label %exit, label %loop
exit:
  ret void
}
