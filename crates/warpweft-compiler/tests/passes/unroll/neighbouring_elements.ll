; RUN: unroll on sm_80
; Where iterations read neighbouring elements, a test of the address leads to a copy whose loads claim more alignment.
;
; CHECK: ptrtoint
; CHECK: load float{{.*}}align 16
; CHECK: loop:

define float @test(ptr addrspace(1) %a, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi float [ 0.0, %entry ], [ %more, %loop ]
  %from = getelementptr inbounds float, ptr addrspace(1) %a, i64 %i
  %value = load float, ptr addrspace(1) %from, align 4
  %more = fadd float %sum, %value
  %next = add i64 %i, 1
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %exit
exit:
  ret float %more
}
