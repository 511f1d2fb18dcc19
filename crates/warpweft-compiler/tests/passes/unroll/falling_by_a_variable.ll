; RUN: unroll on sm_80
; A counter that falls by a variable adds its negation, and so is unrolled too. An iteration has one test.
;
; CHECK: phi float
; CHECK-NOT: br
; CHECK: load float
; CHECK-NOT: br
; CHECK: load float
; CHECK: br i1 {{.*}}!llvm.loop

define float @test(ptr addrspace(1) %a, i64 %start, i64 %end, i64 %step) {
entry:
  br label %loop
loop:
  %i = phi i64 [ %start, %entry ], [ %next, %loop ]
  %sum = phi float [ 0.0, %entry ], [ %more, %loop ]
  %from = getelementptr inbounds float, ptr addrspace(1) %a, i64 %i
  %value = load float, ptr addrspace(1) %from, align 4
  %more = fadd float %sum, %value
  %next = sub i64 %i, %step
  %again = icmp sgt i64 %next, %end
  br i1 %again, label %loop, label %exit
exit:
  ret float %more
}
