; RUN: zero_cases on sm_80
; `nth(0)` does what `next()` does, so the branch between them goes, with the assumption that `n` is not zero.
;
; CHECK-NOT: icmp eq
; CHECK-NOT: assume
; CHECK: icmp ult i64 %n, %len
; CHECK-NOT: icmp
;
; LEAVE: The special case takes another step.
; EDIT: %second = add i64 %start, 1 => %second = add i64 %start, 2
; LEAVE: The general case would go on past the end.
; EDIT: icmp ult i64 %n, %len => icmp ule i64 %n, %len
; LEAVE: A signed test differs where the length is negative.
; EDIT: icmp ult i64 %n, %len => icmp slt i64 %n, %len
; LEAVE: The special case goes the other way.
; EDIT: %is_empty, label %none, label %some => %is_empty, label %some, label %none
; LEAVE: The special case is not for zero.
; EDIT: icmp eq i64 %n, 0 => icmp eq i64 %n, 1
; LEAVE: The special case has an effect.
; EDIT: %second = add => call void @use(i64 0) %second = add
; LEAVE: The general case divides by the number.
; EDIT: %place = add => %share = udiv i64 %len, %n %place = add
; LEAVE: A factor that zero cancels may be poison just then.
; EDIT: %place = add i64 %start, %n => %size = shl i64 1, %len %bytes = mul i64 %size, %n %place = add i64 %start, %bytes

declare void @use(i64)

define void @test(i64 %start, i64 %len, i64 %n) {
entry:
  %is_zero = icmp eq i64 %n, 0
  br i1 %is_zero, label %special, label %general
special:
  %second = add i64 %start, 1
  %is_empty = icmp eq i64 %len, 0
  br i1 %is_empty, label %none, label %some
general:
  %is_some = icmp ne i64 %n, 0
  call void @llvm.assume(i1 %is_some)
  %place = add i64 %start, %n
  %after = add i64 %place, 1
  %is_inside = icmp ult i64 %n, %len
  br i1 %is_inside, label %some, label %none
some:
  %next = phi i64 [ %second, %special ], [ %after, %general ]
  call void @use(i64 %next)
  ret void
none:
  ret void
}
