; RUN: early_loads on sm_80
; A load moves above a division, of which ptxas makes a branch.
;
; CHECK: load float
; CHECK: fdiv
;
; LEAVE: A product is no obstacle.
; EDIT: fdiv => fmul

define float @test(ptr addrspace(1) %a, float %x, float %y) {
  %ratio = fdiv float %x, %y
  %value = load float, ptr addrspace(1) %a
  %sum = fadd float %ratio, %value
  ret float %sum
}
