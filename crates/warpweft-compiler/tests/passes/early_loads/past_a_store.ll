; RUN: early_loads on sm_80
; A load moves above a store to another buffer.
;
; CHECK: load i32
; CHECK: store i32 1
;
; LEAVE: The buffers may overlap.
; EDIT: noalias =>
; LEAVE: The store is to the same buffer.
; EDIT: store i32 1, ptr addrspace(1) %out => store i32 1, ptr addrspace(1) %a
; LEAVE: A call lies between them.
; EDIT: %value = load => call void @use() %value = load
; LEAVE: The load is volatile.
; EDIT: load i32 => load volatile i32

declare void @use()

define i32 @test(ptr addrspace(1) noalias %a, ptr addrspace(1) %out, i64 %i) {
  store i32 1, ptr addrspace(1) %out
  %from = getelementptr inbounds i32, ptr addrspace(1) %a, i64 %i
  %value = load i32, ptr addrspace(1) %from
  ret i32 %value
}
