; RUN: unroll on sm_80
; LLVM does not unroll a loop with a barrier whose count is unknown, so this pass does, though nothing is loaded.
;
; CHECK: llvm.nvvm.barrier
; CHECK-NOT: br
; CHECK: llvm.nvvm.barrier
;
; LEAVE: Without the barrier, LLVM unrolls it.
; EDIT: call void @llvm.nvvm.barrier.cta.sync.all(i32 0) => store i32 0, ptr addrspace(3) %cell

define void @test(ptr addrspace(3) %cell, i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  store i32 %i, ptr addrspace(3) %cell
  call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, %n
  br i1 %again, label %loop, label %exit
exit:
  ret void
}
