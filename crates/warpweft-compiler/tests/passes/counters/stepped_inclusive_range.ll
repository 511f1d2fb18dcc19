; RUN: counters on sm_80
; `i < end && i + 3 <= end` becomes one test, against a limit that saturates. It takes the place of the earlier
; of the two, since what lies between them may be poison where that fails.
;
; CHECK: call i32 @llvm.sadd.sat.i32(i32 %end, i32 -2)
; CHECK-NOT: icmp sle
; CHECK: select i1 %{{.*}}, i1 %between, i1 false
;
; LEAVE: The sum may wrap.
; EDIT: add nsw => add
; LEAVE: The sum is only known not to wrap as an unsigned number.
; EDIT: add nsw => add nuw
; LEAVE: The two tests differ in sign.
; EDIT: icmp sle => icmp ule
; LEAVE: The step leads away from the end.
; EDIT: %i, 3 => %i, -3

declare i1 @use(i32)

define void @test(i32 %start, i32 %end) {
entry:
  br label %loop
loop:
  %i = phi i32 [ %start, %entry ], [ %next, %loop ]
  %between = call i1 @use(i32 %i)
  %next = add nsw i32 %i, 3
  %is_inside = icmp sle i32 %next, %end
  %is_below = icmp slt i32 %i, %end
  %both = select i1 %is_inside, i1 %between, i1 false
  %again = select i1 %both, i1 %is_below, i1 false
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
