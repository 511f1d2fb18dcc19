; RUN: counters on sm_80
; A loop that only counts, until either of two counters ends, becomes its last iteration.
;
; CHECK: @llvm.umin.i64
; CHECK-NOT: label %loop
;
; LEAVE: The loop has an effect.
; EDIT: %next = add => call void @use() %next = add
; LEAVE: A counter may step over its bound.
; EDIT: add i64 %left, -1 => add i64 %left, -2
; LEAVE: A counter may wrap before it passes its bound.
; EDIT: icmp slt => icmp sle
; LEAVE: A value that is no counter goes round too.
; EDIT: %is_inside = => %square = phi i32 [ 3, %entry ], [ %power, %more ] %power = mul i32 %square, %square %is_inside =
; EDIT: ret i32 %i => ret i32 %power

declare void @use()

define i32 @test(i32 %start, i32 %end, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ %start, %entry ], [ %next, %more ]
  %left = phi i64 [ %n, %entry ], [ %fewer, %more ]
  %is_inside = icmp slt i32 %i, %end
  br i1 %is_inside, label %more, label %short
more:
  %next = add i32 %i, 1
  %fewer = add i64 %left, -1
  %is_done = icmp eq i64 %fewer, 0
  br i1 %is_done, label %exit, label %loop
short:
  ret i32 -1
exit:
  ret i32 %i
}
