; RUN: early_loads on sm_80
; A load moves above a relaxed atomic in shared memory, of which ptxas makes a loop.
;
; CHECK: load float
; CHECK: red.relaxed
;
; LEAVE: The atomic orders other accesses.
; EDIT: red.relaxed => red.release
; LEAVE: The atomic may be on the same buffer.
; EDIT: ptr addrspace(3) %sums to => ptr addrspace(1) %a to

define float @test(ptr addrspace(1) %a, ptr addrspace(3) %sums, i32 %x) {
  %sum = addrspacecast ptr addrspace(3) %sums to ptr
  call void asm sideeffect "red.relaxed.cta.add.f32 [$1], $0;", "r,l,~{memory}"(i32 %x, ptr %sum)
  %value = load float, ptr addrspace(1) %a
  ret float %value
}
