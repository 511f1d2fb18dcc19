; RUN: widen on sm_80
; Two neighbouring loads become one where a test finds their address aligned, and claim no more elsewhere.
;
; CHECK: ptrtoint
; CHECK: br i1
; CHECK: load <2 x float>{{.*}}align 8
; CHECK: load <2 x float>{{.*}}align 4
;
; LEAVE: Half the threads would find the address unaligned.
; EDIT: inbounds [2 x float] => inbounds [3 x float]
; LEAVE: The elements are not neighbours.
; EDIT: %pair, i64 4 => %pair, i64 400
; LEAVE: One load is volatile.
; EDIT: %y = load => %y = load volatile

define float @test(ptr addrspace(1) %a, i64 %i) {
  %pair = getelementptr inbounds [2 x float], ptr addrspace(1) %a, i64 %i
  %x = load float, ptr addrspace(1) %pair, align 4
  %second = getelementptr inbounds i8, ptr addrspace(1) %pair, i64 4
  %y = load float, ptr addrspace(1) %second, align 4
  %sum = fadd float %x, %y
  ret float %sum
}
