; RUN: unroll on sm_80
; Several iterations at a time go in front of the loop, with no branch between their loads and no division for a count.
;
; CHECK-NOT: div
; CHECK: load float
; CHECK: fadd
; CHECK-NOT: br
; CHECK: load float
; CHECK: loop:
; CHECK: br i1 %again{{.*}}!llvm.loop
;
; LEAVE: No counter ends the loop.
; EDIT: icmp ult i64 %next, %n => fcmp olt float %more, 1.0
; LEAVE: It calls a function.
; EDIT: %next = add => call void @use() %next = add
; LEAVE: It loads nothing from a buffer, and LLVM unrolls plain arithmetic itself.
; EDIT: load float, ptr addrspace(1) %from, align 4 => uitofp i64 %i to float
; LEAVE: The programmer has said how to unroll it.
; EDIT: label %loop, label %exit => label %loop, label %exit, !llvm.loop !0

declare void @use()

define float @test(ptr addrspace(1) %a, i64 %n, i64 %step) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %sum = phi float [ 0.0, %entry ], [ %more, %loop ]
  %from = getelementptr inbounds float, ptr addrspace(1) %a, i64 %i
  %value = load float, ptr addrspace(1) %from, align 4
  %more = fadd float %sum, %value
  %next = add i64 %i, %step
  %again = icmp ult i64 %next, %n
  br i1 %again, label %loop, label %exit
exit:
  ret float %more
}

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.disable"}
