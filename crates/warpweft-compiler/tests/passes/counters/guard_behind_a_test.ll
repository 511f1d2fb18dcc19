; RUN: counters on sm_80
; The step becomes plain, and its guard stays behind the test without which it may be poison.
;
; CHECK-NOT: zext
; CHECK: select i1 %has_end, i1 %is_below, i1 false
;
; LEAVE: The counter is read after the loop, where it has stood still.
; EDIT: ret i32 0 => ret i32 %next
; LEAVE: The counter is read before the test.
; EDIT: %again = => call i1 @use(i32 %next) %again =

declare i1 @use(i32)

define i32 @test(i32 %start, i32 %end) {
entry:
  br label %loop
loop:
  %i = phi i32 [ %start, %entry ], [ %next, %loop ]
  %has_end = call i1 @use(i32 %i)
  %is_below = icmp ult i32 %i, %end
  %step = zext i1 %is_below to i32
  %next = add nuw i32 %i, %step
  %again = select i1 %has_end, i1 %is_below, i1 false
  br i1 %again, label %loop, label %exit
exit:
  ret i32 0
}
