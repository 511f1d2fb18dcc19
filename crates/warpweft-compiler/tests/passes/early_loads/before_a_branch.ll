; RUN: early_loads on sm_80
; Both sides load one element, so that is loaded before the branch. Only one side knows that the index is not
; negative, so the address loses its flags.
;
; CHECK-NOT: nuw
; CHECK: load i32, {{.*}}align 2, !invariant.load
; CHECK: br i1
; CHECK-NOT: load
;
; LEAVE: The sides load different elements.
; EDIT: float, ptr addrspace(1) %a, i64 %i => float, ptr addrspace(1) %a, i64 %j
; LEAVE: The elements are of different sizes.
; EDIT: getelementptr inbounds float => getelementptr inbounds double
; LEAVE: One side may stop before its load.
; EDIT: %real = load => call void @use() %real = load
; LEAVE: One side's load is of memory that may change.
; EDIT: align 2, !invariant.load !{} => align 2

declare void @use()

define i32 @test(ptr addrspace(1) %a, i64 %i, i64 %j) {
entry:
  %is_ahead = icmp sge i64 %i, 0
  br i1 %is_ahead, label %ahead, label %behind
ahead:
  %from = getelementptr inbounds nuw i32, ptr addrspace(1) %a, i64 %i
  %whole = load i32, ptr addrspace(1) %from, align 4, !invariant.load !{}
  ret i32 %whole
behind:
  %same = getelementptr inbounds float, ptr addrspace(1) %a, i64 %i
  %real = load float, ptr addrspace(1) %same, align 2, !invariant.load !{}
  %rounded = fptosi float %real to i32
  ret i32 %rounded
}
