; ptxas would fold the function of a bound integer to another value than the GPU computes.
; RUN: settled_floats on sm_75
; CHECK: %dynamic_smem_size
; CHECK: xor i32
; CHECK: @llvm.nvvm.ex2.approx
; LEAVE: the operand depends on a float, which is never bound
; EDIT: fmul float %sum, 2.0 => fmul float %sum, %scale
define float @test(i32 %count, float %scale) {
  %number = uitofp i32 %count to float
  %half = fmul float %number, 0.5
  %quarter = fmul float %half, 0.5
  %sum = fadd float %number, %quarter
  %operand = fmul float %sum, 2.0
  %power = call float @llvm.nvvm.ex2.approx.ftz.f(float %operand)
  ret float %power
}

declare float @llvm.nvvm.ex2.approx.ftz.f(float)
