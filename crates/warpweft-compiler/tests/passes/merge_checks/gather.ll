; RUN: merge_checks on sm_80
; An index is loaded from a read-only slice before its own check, from a spare word if it would be outside.
;
; CHECK: select {{.*}}@spare.word
; CHECK: load i32
; CHECK: br i1
;
; LEAVE: The slice can be written.
; EDIT: readonly =>

declare void @panic(i64) noreturn

define i32 @test(ptr addrspace(1) readonly %a, i32 %a.len, i64 %i) {
entry:
  %len = zext i32 %a.len to i64
  %has_i = icmp ult i64 %i, %len
  br i1 %has_i, label %with_i, label %without_i
with_i:
  %at_i = getelementptr inbounds i32, ptr addrspace(1) %a, i64 %i
  %word = load i32, ptr addrspace(1) %at_i
  %k = zext i32 %word to i64
  %has_k = icmp ult i64 %k, %len
  br i1 %has_k, label %with_k, label %without_k
with_k:
  %at_k = getelementptr inbounds i32, ptr addrspace(1) %a, i64 %k
  %value = load i32, ptr addrspace(1) %at_k
  ret i32 %value
without_i:
  call void @panic(i64 %i)
  unreachable
without_k:
  call void @panic(i64 %k)
  unreachable
}
