; A product is fused into the difference beside it, and nothing is left for a later tool to fuse.
; RUN: settled_floats on sm_75
; CHECK: fneg float %a
; CHECK: call float @llvm.fma.f32(float {{.*}}, float %b, float %c)
; CHECK-NOT: contract
; CHECK: fadd float
; LEAVE: the code is exact
; EDIT: fmul contract => fmul
; EDIT: fsub contract => fsub
; EDIT: fadd contract => fadd
define float @test(float %a, float %b, float %c) {
  %product = fmul contract float %a, %b
  %difference = fsub contract float %c, %product
  %sum = fadd contract float %difference, %a
  ret float %sum
}
