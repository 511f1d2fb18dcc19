; RUN: local_arrays on sm_80
; A loop that steps through an array is unrolled, which makes its indices constants.
;
; CHECK-NOT: alloca
; CHECK-NOT: phi
; CHECK: ret i32
;
; LEAVE: The loop has no constant count.
; EDIT: icmp ult i64 %next, 40 => icmp ult i64 %next, %n

declare i32 @make(i64)

define i32 @test(i64 %n) {
entry:
  %array = alloca [40 x i32], align 4
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %value = call i32 @make(i64 %i)
  %to = getelementptr inbounds i32, ptr %array, i64 %i
  store i32 %value, ptr %to, align 4
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, 40
  br i1 %again, label %loop, label %exit
exit:
  %first = load i32, ptr %array, align 4
  ret i32 %first
}
