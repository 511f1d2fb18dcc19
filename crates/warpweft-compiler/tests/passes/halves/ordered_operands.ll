; RUN: halves on sm_80
; The fields of two packed structs are added, so it does not matter which comes first.
;
; CHECK-NOT: select
; CHECK: add i32
; CHECK: add i32
;
; LEAVE: The structs are also read whole.
; EDIT: ret void => store i64 %left, ptr %p store i64 %right, ptr %q ret void

declare void @use(i32, i32)

define void @test(i1 %is_left, i64 %own, i64 %other, ptr %p, ptr %q) {
entry:
  %left = select i1 %is_left, i64 %own, i64 %other
  %right = select i1 %is_left, i64 %other, i64 %own
  %left_low = trunc i64 %left to i32
  %right_low = trunc i64 %right to i32
  %left_top = lshr i64 %left, 32
  %right_top = lshr i64 %right, 32
  %left_high = trunc nuw i64 %left_top to i32
  %right_high = trunc nuw i64 %right_top to i32
  %low = add i32 %left_low, %right_low
  %high = add i32 %left_high, %right_high
  call void @use(i32 %low, i32 %high)
  ret void
}
