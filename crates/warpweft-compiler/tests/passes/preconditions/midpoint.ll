; RUN: preconditions on sm_80
; The midpoint of a binary search lies between its ends, so it needs no check.
;
; CHECK-NOT: label %fail
;
; LEAVE: The ends may pass each other, since the search goes on whatever they are.
; EDIT: icmp ult i64 %lower, %upper => icmp ne i32 %value, 7

declare void @panic() noreturn

define i64 @test(ptr %a, i32 %a.len, i32 %key) {
entry:
  %len = zext i32 %a.len to i64
  %end = zext i32 %a.len to i64
  %is_empty = icmp eq i64 %end, 0
  br i1 %is_empty, label %exit, label %loop
loop:
  %low = phi i64 [ 0, %entry ], [ %lower, %inside ]
  %high = phi i64 [ %end, %entry ], [ %upper, %inside ]
  %gap = sub i64 %high, %low
  %half = lshr i64 %gap, 1
  %middle = add i64 %half, %low
  %is_inside = icmp ult i64 %middle, %len
  br i1 %is_inside, label %inside, label %fail
inside:
  %from = getelementptr inbounds i32, ptr %a, i64 %middle
  %value = load i32, ptr %from
  %is_less = icmp ult i32 %value, %key
  %after = add i64 %middle, 1
  %lower = select i1 %is_less, i64 %after, i64 %low
  %upper = select i1 %is_less, i64 %high, i64 %middle
  %again = icmp ult i64 %lower, %upper
  br i1 %again, label %loop, label %exit
fail:
  call void @panic()
  unreachable
exit:
  %found = phi i64 [ 0, %entry ], [ %lower, %inside ]
  ret i64 %found
}
