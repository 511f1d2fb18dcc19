; RUN: counters on sm_80
; The counter of `start..=end` adds one in every iteration, since the loop ends wherever it would not.
;
; CHECK-NOT: zext
; CHECK: add nuw i32 %i, 1
; CHECK-NOT: icmp ule
; CHECK: ret void
;
; LEAVE: The loop may go on where the counter stands still.
; EDIT: select i1 %is_below, i1 %is_inside, i1 false => select i1 %flag, i1 %is_inside, i1 false

declare void @use(i32)

define void @test(i32 %start, i32 %end, i1 %flag) {
entry:
  br label %loop
loop:
  %i = phi i32 [ %start, %entry ], [ %next, %loop ]
  call void @use(i32 %i)
  %is_below = icmp ult i32 %i, %end
  %step = zext i1 %is_below to i32
  %next = add nuw i32 %i, %step
  %is_inside = icmp ule i32 %next, %end
  %again = select i1 %is_below, i1 %is_inside, i1 false
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
