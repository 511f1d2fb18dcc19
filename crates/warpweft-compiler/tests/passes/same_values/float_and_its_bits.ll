; RUN: same_values on sm_80
; A loop carries its best value as a float and as bits. One of them is enough.
;
; CHECK: %best = phi
; CHECK-NOT: %bits = phi
; CHECK: ret
;
; LEAVE: They start with different zeros.
; EDIT: [ 0, %entry ] => [ -2147483648, %entry ]
; LEAVE: They are chosen by different conditions.
; EDIT: select i1 %is_better, i32 => select i1 %other, i32
; LEAVE: The float may lose the sign of a zero.
; EDIT: %next = select => %next = select nsz

declare float @get()
declare i1 @use(i32)

define void @test(i1 %other) {
entry:
  br label %loop
loop:
  %best = phi float [ 0.0, %entry ], [ %next, %loop ]
  %bits = phi i32 [ 0, %entry ], [ %next_bits, %loop ]
  %again = call i1 @use(i32 %bits)
  %value = call float @get()
  %value_bits = bitcast float %value to i32
  %is_better = fcmp ogt float %value, %best
  %next = select i1 %is_better, float %value, float %best
  %next_bits = select i1 %is_better, i32 %value_bits, i32 %bits
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
