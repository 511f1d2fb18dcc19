; RUN: late_arithmetic on sm_80
; A sum that only a guarded store uses moves up to its terms, which would otherwise all be live at the barrier.
;
; CHECK: fadd
; CHECK: asm sideeffect
; CHECK: llvm.nvvm.barrier
; CHECK-NOT: fadd
;
; LEAVE: The first term is loaded after the branch, and each sum depends on it.
; EDIT: %s1 = fadd float %t0, %t1 => %late = load float, ptr %out %s1 = fadd float %late, %t1

define void @test(ptr addrspace(3) %cell, ptr %out, i1 %stores) {
entry:
  %t0 = load volatile float, ptr addrspace(3) %cell
  %t1 = load volatile float, ptr addrspace(3) %cell
  %t2 = load volatile float, ptr addrspace(3) %cell
  %t3 = load volatile float, ptr addrspace(3) %cell
  %t4 = load volatile float, ptr addrspace(3) %cell
  %t5 = load volatile float, ptr addrspace(3) %cell
  %t6 = load volatile float, ptr addrspace(3) %cell
  %t7 = load volatile float, ptr addrspace(3) %cell
  %t8 = load volatile float, ptr addrspace(3) %cell
  %t9 = load volatile float, ptr addrspace(3) %cell
  %t10 = load volatile float, ptr addrspace(3) %cell
  %t11 = load volatile float, ptr addrspace(3) %cell
  %t12 = load volatile float, ptr addrspace(3) %cell
  %t13 = load volatile float, ptr addrspace(3) %cell
  call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
  br i1 %stores, label %store, label %exit
store:
  %s1 = fadd float %t0, %t1
  %s2 = fadd float %s1, %t2
  %s3 = fadd float %s2, %t3
  %s4 = fadd float %s3, %t4
  %s5 = fadd float %s4, %t5
  %s6 = fadd float %s5, %t6
  %s7 = fadd float %s6, %t7
  %s8 = fadd float %s7, %t8
  %s9 = fadd float %s8, %t9
  %s10 = fadd float %s9, %t10
  %s11 = fadd float %s10, %t11
  %s12 = fadd float %s11, %t12
  %s13 = fadd float %s12, %t13
  store float %s13, ptr %out
  br label %exit
exit:
  ret void
}
