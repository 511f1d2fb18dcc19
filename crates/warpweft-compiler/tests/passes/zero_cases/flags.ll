; RUN: zero_cases on sm_80
; The general case's address is poison for zero, by flags both in its block and before it. They all go.
;
; CHECK-NOT: nuw
; CHECK-NOT: inbounds
; CHECK-NOT: samesign
; CHECK: icmp ult i64 %n, %len
; CHECK-NOT: nuw
; CHECK-NOT: inbounds

declare void @use(ptr)

define void @test(ptr %start, i64 %len, i64 %n) {
entry:
  %fewer = sub nuw i64 %n, 1
  %before = getelementptr inbounds nuw i32, ptr %start, i64 %fewer
  %is_zero = icmp eq i64 %n, 0
  br i1 %is_zero, label %special, label %general
special:
  %is_empty = icmp eq i64 %len, 0
  br i1 %is_empty, label %none, label %some
general:
  %place = getelementptr inbounds nuw i8, ptr %before, i64 4
  %is_inside = icmp samesign ult i64 %n, %len
  br i1 %is_inside, label %some, label %none
some:
  %element = phi ptr [ %start, %special ], [ %place, %general ]
  call void @use(ptr %element)
  ret void
none:
  ret void
}
