; RUN: unroll on sm_80
; A loop whose count comes from memory stays one loop, whose spare copies repeat the last iteration.
;
; CHECK: load float
; CHECK: select
; CHECK-NOT: br
; CHECK: load float
; CHECK: br i1
; CHECK-NOT: load float
;
; LEAVE: It stores, so no iteration may run twice.
; EDIT: %next = add => store float %more, ptr addrspace(1) %from %next = add

define float @test(ptr addrspace(1) %a, ptr addrspace(1) %ends) {
entry:
  %n = load i64, ptr addrspace(1) %ends, align 8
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
