; RUN: whole_loops on sm_80
; The count follows the branches within an iteration.
;
; CHECK-NOT: %i = phi
; CHECK: ret void
;
; LEAVE: A cycle with two ways in can set the counter back, though a single pass over the blocks would not see it.
; EDIT: %step = phi i32 => %step = phi i32 [ %back, %right ],
; EDIT: br label %latch => br i1 %flag, label %left, label %latch
; EDIT: icmp eq i32 %i, 9 => icmp eq i32 %n, 9

define void @test(ptr %out, i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %latch ]
  %is_late = icmp eq i32 %i, 9
  br i1 %is_late, label %right, label %left
left:
  %step = phi i32 [ 1, %loop ]
  store volatile i32 %i, ptr %out
  br label %right
right:
  %taken = phi i32 [ 1, %loop ], [ %step, %left ]
  %back = load volatile i32, ptr %out
  %flag = trunc i32 %back to i1
  br label %latch
latch:
  %next = add i32 %i, %taken
  %again = icmp ult i32 %next, 2
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
