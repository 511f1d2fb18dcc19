; RUN: neighbours on sm_80
; Two elements are updated in place, with a branch between them. One load comes to be before it, and one store after it.
;
; CHECK: load <2 x i16>
; CHECK-NOT: store
; CHECK: br i1
; CHECK-NOT: load
; CHECK: store <2 x i16>
;
; LEAVE: The branch may not rejoin.
; EDIT: store i16 2, ptr addrspace(1) %other => call void @use()
; LEAVE: The branch stores to a buffer that may be the same.
; EDIT: noalias =>
; LEAVE: The branch has a fence.
; EDIT: store i16 2, ptr addrspace(1) %other => fence acq_rel
; LEAVE: The elements are far apart.
; EDIT: i64 2 => i64 16

declare void @use()

define void @test(ptr addrspace(1) noalias %a, ptr addrspace(1) %other) {
entry:
  %first = load i16, ptr addrspace(1) %a, align 4
  store i16 1, ptr addrspace(1) %a, align 4
  %is_zero = icmp eq i16 %first, 0
  br i1 %is_zero, label %rare, label %join
rare:
  store i16 2, ptr addrspace(1) %other
  br label %join
join:
  %next = getelementptr inbounds i8, ptr addrspace(1) %a, i64 2
  %second = load i16, ptr addrspace(1) %next, align 2
  %sum = add i16 %first, %second
  store i16 %sum, ptr addrspace(1) %next, align 2
  ret void
}
